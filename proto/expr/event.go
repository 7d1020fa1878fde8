package expr

import (
	"bytes"
	"cmp"
	"reflect"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"nestd/proto/decode"
	"nestd/proto/value"
)

// nullTester says which items of a tape mean NULL.
type nullTester interface{ IsNull(item int32) bool }

// document gives the values on a tape as CEL's values, converting only those that are read.
type document struct {
	tape  *decode.Tape
	nulls nullTester // nil if only null is NULL
	exact bool       // a number with a fraction is a decimal, not a double
	root  object

	converted map[int32]ref.Val     // lists and whole objects, so that a loop does not convert one again at each step
	indexes   map[int32]memberIndex // of large objects
}

func (d *document) reset(tape *decode.Tape, nulls nullTester, exact bool) {
	d.tape, d.nulls, d.exact, d.root = tape, nulls, exact, object{d, 0}
	clear(d.converted)
	clear(d.indexes)
}

func (d *document) isNull(i int32) bool {
	return d.tape.Items[i].Kind == value.KindNull || d.nulls != nil && d.nulls.IsNull(i)
}

func (d *document) value(i int32) ref.Val {
	switch kind := d.tape.Items[i].Kind; {
	case i == 0:
		return &d.root
	case d.isNull(i):
		return null
	case kind == value.KindString:
		return types.String(d.tape.Text(i))
	case kind == value.KindBool:
		return types.Bool(d.tape.Text(i)[0] == 't')
	case kind == value.KindNumber:
		return number(d.tape.Text(i), d.exact)
	case kind == value.KindObject:
		return &object{d, i}
	default:
		return d.container(i)
	}
}

// number reads a whole number as an int, or as a decimal if it is too large for one.
func number(text []byte, exact bool) ref.Val {
	whole := !bytes.ContainsAny(text, ".eE")
	if whole {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return types.Int(n)
		}
	}
	if whole || exact {
		if d, ok := toDecimal(types.String(text)); ok {
			return d
		}
		return overflow()
	}
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return overflow()
	}
	return types.Double(f)
}

// container converts all of a list, or all of an object but its NULL members.
func (d *document) container(i int32) ref.Val {
	if known := d.converted[i]; known != nil {
		return known
	}
	items := d.tape.Items
	var result ref.Val
	if items[i].Kind == value.KindArray {
		var elements []ref.Val
		for child := i + 1; child < items[i].End; child = items[child].End {
			elements = append(elements, d.value(child))
		}
		result = types.NewRefValList(types.DefaultTypeAdapter, elements)
	} else {
		members, keys := map[ref.Val]ref.Val{}, []ref.Val(nil)
		for child := i + 1; child < items[i].End; child = items[child].End {
			if key := types.String(items[child].Key); !d.isNull(child) {
				members[key], keys = d.value(child), append(keys, key)
			}
		}
		result = orderedMap{types.NewRefValMap(types.DefaultTypeAdapter, members), types.NewRefValList(types.DefaultTypeAdapter, keys)}
	}
	if d.converted == nil {
		d.converted = map[int32]ref.Val{}
	}
	d.converted[i] = result
	return result
}

// member finds a member of an object, or gives 0.
func (d *document) member(object int32, name string) (found int32) {
	const fewMembers = 1000
	items, passed := d.tape.Items, 0
	for i := object + 1; i < items[object].End; i = items[i].End {
		if string(items[i].Key) == name {
			return i
		}
		if found == 0 && len(items[i].Key) == len(name) && strings.EqualFold(string(items[i].Key), name) {
			found = i
		}
		passed++
		if passed > fewMembers { // a loop that looks up keys would take quadratic time
			index := d.indexOf(object)
			return cmp.Or(index.exact[name], index.lower[strings.ToLower(name)])
		}
	}
	return found
}

// memberIndex has the first member of an object for each key, and for each key in lower case.
type memberIndex struct{ exact, lower map[string]int32 }

func (d *document) indexOf(object int32) memberIndex {
	index, known := d.indexes[object]
	if known {
		return index
	}
	index = memberIndex{map[string]int32{}, map[string]int32{}}
	items := d.tape.Items
	for i := object + 1; i < items[object].End; i = items[i].End {
		key := string(items[i].Key)
		lower := strings.ToLower(key)
		index.exact[key], index.lower[lower] = cmp.Or(index.exact[key], i), cmp.Or(index.lower[lower], i)
	}
	if d.indexes == nil {
		d.indexes = map[int32]memberIndex{}
	}
	d.indexes[object] = index
	return index
}

// orderedMap is a map whose keys come in a fixed order, so that a loop over it gives the same result at each delivery.
type orderedMap struct {
	traits.Mapper
	keys traits.Lister
}

func (m orderedMap) Iterator() traits.Iterator { return m.keys.Iterator() }

// object is an object of the event. Reading one member converts no other.
type object struct {
	document *document
	item     int32
}

// Find matches a key as a column's path does: exactly, or else ignoring case.
func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return nil, false
	}
	found := o.document.member(o.item, string(name))
	if found == 0 || o.document.isNull(found) {
		return nil, false
	}
	return o.document.value(found), true
}

func (o *object) Get(key ref.Val) ref.Val {
	if member, found := o.Find(key); found {
		return member
	}
	return null
}

func (o *object) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o *object) whole() traits.Mapper { return o.document.container(o.item).(traits.Mapper) }

// The rest of traits.Mapper needs the whole object.
func (o *object) Iterator() traits.Iterator                   { return o.whole().Iterator() }
func (o *object) Size() ref.Val                               { return o.whole().Size() }
func (o *object) Equal(other ref.Val) ref.Val                 { return o.whole().Equal(other) }
func (o *object) ConvertToType(t ref.Type) ref.Val            { return o.whole().ConvertToType(t) }
func (o *object) ConvertToNative(t reflect.Type) (any, error) { return o.whole().ConvertToNative(t) }
func (o *object) Type() ref.Type                              { return types.MapType }
func (o *object) Value() any                                  { return o }
