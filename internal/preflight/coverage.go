package preflight

// Coverage counts what a check has looked at.
type Coverage struct {
	// Objects are those that files define, also the files that Kustomizations and layers lead to.
	Objects int `json:"objects"`
	// ChartObjects are those that the Charts have rendered.
	Charts       int `json:"charts"`
	ChartObjects int `json:"chartObjects"`
	// Unchecked are the add-ons whose chart could not be rendered, or whose files could not be built.
	Unchecked int `json:"uncheckedAddons"`
}

// Coverage counts an object once, however many sets have it.
func (f *Folder) Coverage() (c Coverage) {
	for _, item := range f.Items {
		if item.ignored {
			continue
		}
		if item.hasFile() && !item.implied {
			c.Objects++
		}
		switch unit := item.Unit; {
		case item.Rendering != nil && item.Rendering.Err == nil:
			c.Charts++
			c.ChartObjects += len(item.rendered())
		case unit == nil || unit.Ignored != "":
		case unit.Release() != nil, unit.Objects() != nil && item.err != nil:
			c.Unchecked++
		}
	}
	return c
}
