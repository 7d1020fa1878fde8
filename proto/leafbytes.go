package proto

// AddLeafBytes adds to sizes what BigQuery bills for each leaf in a message of c's fields that nestd encoded.
func (c *Column) AddLeafBytes(sizes map[*Column]int64, message []byte) {
	for len(message) > 0 {
		field, wire, rest := c.next(message)
		message = rest
		if field.IsStruct() {
			field.AddLeafBytes(sizes, wire)
		} else {
			sizes[field] += int64(field.Type.LogicalBytes(wire))
		}
	}
}
