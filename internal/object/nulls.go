package object

// DropNulls removes every field that is null from decoded JSON, in place. The items of a list stay.
func DropNulls(node any) {
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			DropNulls(value)
			if value == nil {
				delete(node, key)
			}
		}
	case []any:
		for _, item := range node {
			DropNulls(item)
		}
	}
}
