package files

import (
	"fmt"

	"github.com/go-faster/jx"
	"github.com/parquet-go/parquet-go"
)

// rowWriter rebuilds a row's nesting from the repetition and definition levels of its values, and writes it as JSON.
type rowWriter struct {
	out     jx.Writer
	columns [][]parquet.Value // the unwritten values of each leaf
	err     error             // the first value that has no JSON form
}

func (w *rowWriter) writeRow(root *parquetNode, row parquet.Row) ([]byte, error) {
	w.out.Reset()
	w.columns, w.err = w.columns[:0], nil
	row.Range(func(_ int, values []parquet.Value) bool {
		w.columns = append(w.columns, values)
		return true
	})
	w.writeOne(root)
	return w.out.Buf, w.err
}

func (w *rowWriter) write(n *parquetNode) {
	absent := w.columns[n.firstLeaf][0].DefinitionLevel() < n.definition
	if absent {
		for i := n.firstLeaf; i <= n.lastLeaf; i++ {
			w.columns[i] = w.columns[i][1:]
		}
	}
	switch {
	case !n.repeated && absent:
		w.out.Null()
	case !n.repeated:
		w.writeOne(n)
	case n.shape == entryShape:
		w.out.ObjStart()
		w.writeRepeats(n, !absent)
		w.out.ObjEnd()
	default:
		w.out.ArrStart()
		w.writeRepeats(n, !absent)
		w.out.ArrEnd()
	}
}

func (w *rowWriter) writeRepeats(n *parquetNode, more bool) {
	for more {
		w.writeOne(n)
		rest := w.columns[n.firstLeaf]
		more = len(rest) > 0 && rest[0].RepetitionLevel() >= n.repetition
		if more {
			w.out.Comma()
		}
	}
}

func (w *rowWriter) writeOne(n *parquetNode) {
	switch n.shape {
	case leafShape:
		v := w.columns[n.firstLeaf][0]
		w.columns[n.firstLeaf] = w.columns[n.firstLeaf][1:]
		if err := n.leaf.write(&w.out, v); err != nil {
			w.out.Base64(v.Bytes())
			w.err = fmt.Errorf("field %q: %w", n.name, err)
		}
	case wrapperShape:
		w.write(n.children[0])
	case entryShape:
		start := len(w.out.Buf)
		w.write(n.children[0])
		if key := string(w.out.Buf[start:]); key[0] != '"' {
			w.out.Buf = w.out.Buf[:start]
			w.out.Str(key)
		}
		w.out.RawStr(":")
		w.write(n.children[1])
	default:
		w.out.ObjStart()
		for i, child := range n.children {
			if i > 0 {
				w.out.Comma()
			}
			w.out.Raw(child.key)
			w.write(child)
		}
		w.out.ObjEnd()
	}
}
