package decode

import (
	"encoding/binary"
	"math/bits"
)

// These functions find where a JSON token that starts at s[i] ends.

// bad is the end of a token that is not valid.
const bad = -1

// byteAt gives 0, which no token has, past the end.
func byteAt(s []byte, i int) byte {
	if uint(i) < uint(len(s)) {
		return s[i]
	}
	return 0
}

func skipSpace(s []byte, i int) int {
	const spaces uint64 = 1<<' ' | 1<<'\t' | 1<<'\r' | 1<<'\n'
	for c := byteAt(s, i); c <= ' ' && spaces>>c&1 == 1; c = byteAt(s, i) {
		i++
	}
	return i
}

func literalEnd(s []byte, i int, literal string) int {
	if end := i + len(literal); end <= len(s) && string(s[i:end]) == literal {
		return end
	}
	return bad
}

func numberEnd(s []byte, i int) int {
	if byteAt(s, i) == '-' {
		i++
	}
	if byteAt(s, i) == '0' {
		i++
	} else {
		i = digitsEnd(s, i)
	}
	if byteAt(s, i) == '.' {
		i = digitsEnd(s, i+1)
	}
	if byteAt(s, i)|0x20 == 'e' {
		i++
		if byteAt(s, i) == '+' || byteAt(s, i) == '-' {
			i++
		}
		i = digitsEnd(s, i)
	}
	return i
}

func digitsEnd(s []byte, i int) int {
	start := i
	for byteAt(s, i)-'0' < 10 {
		i++
	}
	if i == start {
		return bad
	}
	return i
}

// plainEnd finds the first quote, backslash or control character, eight bytes at a time.
func plainEnd(s []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(s); i += 8 {
		word := binary.LittleEndian.Uint64(s[i:])
		// A subtraction sets the high bit of a byte that was zero, or below a space.
		if found := (((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones) | (word - ' '*ones)) &^ word & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for c := byteAt(s, i); c >= ' ' && c != '"' && c != '\\'; c = byteAt(s, i) {
		i++
	}
	return i
}
