package value

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/go-faster/jx"
)

var errGeography = errors.New("expected a WKT or GeoJSON geometry, such as POINT(longitude latitude): " +
	"send one, or make the column STRING or JSON")

var geometries = []string{
	"Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection",
}

// appendGeography checks only a geometry's outline. BigQuery judges its coordinates.
func appendGeography(dst, text []byte) ([]byte, error) {
	if text[0] == '{' {
		if !isGeoJSON(text) {
			return dst, errGeography
		}
		return appendCompact(dst, text), nil
	}
	text = bytes.TrimPrefix(text, []byte("SRID=4326;")) // PostGIS names the one system that BigQuery has
	if !isWKT(text) {
		return dst, errGeography
	}
	return append(dst, text...), nil
}

func isWKT(text []byte) bool {
	s := scanner{text: text}
	name := view(s.letters())
	if !slices.ContainsFunc(geometries, func(g string) bool { return strings.EqualFold(g, name) }) {
		return false
	}
	body := trim(text[s.at:])
	if len(body) < len("(0 0)") || body[0] != '(' {
		return bytes.EqualFold(body, []byte("EMPTY"))
	}
	return body[len(body)-1] == ')' && bytes.Count(body, []byte("(")) == bytes.Count(body, []byte(")"))
}

func isGeoJSON(text []byte) bool {
	if !jx.Valid(text) {
		return false
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(text)
	var named, filled bool
	err := d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		switch string(key) {
		case "type":
			name, err := d.StrBytes()
			named = slices.Contains(geometries, view(name))
			return err
		case "coordinates", "geometries":
			filled = d.Next() == jx.Array
		}
		return d.Skip()
	})
	return err == nil && named && filled
}

// vertices counts the numbers that open a position, in WKT or compact GeoJSON.
func vertices(wire []byte) (n int) {
	geoJSON := len(wire) > 0 && wire[0] == '{'
	opening := false
	for _, c := range wire {
		if c <= ' ' {
			continue
		}
		if opening && (isDigit(c) || c == '-' || c == '+' || c == '.') {
			n++
		}
		opening = c == '[' || !geoJSON && (c == '(' || c == ',')
	}
	return n
}
