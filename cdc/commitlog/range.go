package commitlog

import "encoding/binary"

// boundKinds says what each kind of range tombstone marker does. A boundary closes one range and opens the next.
var boundKinds = [8]struct{ closes, opens, endInclusive, startInclusive bool }{
	0: {closes: true},
	1: {opens: true, startInclusive: true},
	2: {closes: true, opens: true, startInclusive: true},
	5: {closes: true, opens: true, endInclusive: true},
	6: {closes: true, endInclusive: true},
	7: {opens: true},
}

// openRange is a range deletion whose end is still to come. Rows can lie in between.
type openRange struct {
	isOpen    bool
	start     Bound
	timestamp int64
}

func (d *Decoder) readRangeMarker(b []byte, i int) (int, error) {
	head, i := readBytes(b, i, 3)
	if head == nil || int(head[0]) >= len(boundKinds) {
		return len(b) + 1, nil
	}
	kind, count := boundKinds[head[0]], int(binary.BigEndian.Uint16(head[1:]))
	if !kind.closes && !kind.opens || kind.closes != d.open.isOpen || count > len(d.layout.clusteringWidths) {
		return len(b) + 1, nil
	}
	i, err := d.readClustering(b, i, count)
	if err != nil {
		return i, err
	}
	if kind.closes {
		if _, i = d.readDeletion(b, i); i > len(b) {
			return i, nil
		}
		c := &d.change
		c.Static, c.Clustering, c.Start, c.End = false, nil, d.open.start, Bound{d.clustering, kind.endInclusive}
		err = d.emitDeletion(DeleteRange, d.open.timestamp)
		c.Start, c.End = Bound{}, Bound{}
	}
	if d.open.isOpen = kind.opens; kind.opens {
		d.open.start = Bound{append(d.open.start.Prefix[:0], d.clustering...), kind.startInclusive}
		d.open.timestamp, i = d.readDeletion(b, i)
	}
	return i, err
}
