package status

import "encoding/json"

// Keys returns the keys of the rows listed for a view. They must not be changed.
func (d *DeadLetters) Keys(view string) []json.RawMessage {
	if !d.Any(view) {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var keys []json.RawMessage
	for _, element := range d.view(view).byKey {
		keys = append(keys, element.Value.(*storedLetter).Key)
	}
	return keys
}
