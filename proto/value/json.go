package value

import (
	"strconv"
	"unicode"
	"unicode/utf16"
)

func (p *Parser) appendQuoted(dst, text []byte) []byte {
	p.quoter.Buf = dst
	p.quoter.ByteStr(text)
	dst, p.quoter.Buf = p.quoter.Buf, nil
	return dst
}

// appendCompact appends valid JSON without its white space, and with U+FFFD for each lone surrogate escape.
func appendCompact(dst, text []byte) []byte {
	out, copied := dst, 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case ' ', '\t', '\n', '\r':
			out, copied = append(out, text[copied:i]...), i+1
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] != '\\' {
					continue
				}
				switch r := escapedRune(text[i:]); {
				case !utf16.IsSurrogate(r):
					i++
				case utf16.DecodeRune(r, escapedRune(text[i+escapeSize:])) != unicode.ReplacementChar:
					i += 2*escapeSize - 1
				default:
					out, copied = append(append(out, text[copied:i]...), "\uFFFD"...), i+escapeSize
					i += escapeSize - 1
				}
			}
		}
	}
	return append(out, text[copied:]...)
}

const escapeSize = len(`\u0000`)

// escapedRune reads a leading \uXXXX, or gives zero.
func escapedRune(s []byte) rune {
	if len(s) < escapeSize || s[0] != '\\' || s[1] != 'u' {
		return 0
	}
	r, _ := strconv.ParseUint(view(s[2:escapeSize]), 16, 16)
	return rune(r)
}
