package commitlog

import (
	"errors"
	"io"
)

const windowSize = 64 << 10

// window caches a stretch of a file. In a growing file the cache can be stale,
// so whatever fails a check is read afresh before it is believed.
type window struct {
	src   io.ReaderAt // nil if buf is all there is
	buf   []byte
	start int64 // the offset of buf[0]
	err   error // the first failed read; it looks like the end of the file until Next reports it
	small [compressedMarkerSize]byte
}

// cached returns what the window holds from an offset on.
func (w *window) cached(at int64) []byte {
	if skip := uint64(at - w.start); skip < uint64(len(w.buf)) {
		return w.buf[skip:]
	}
	return nil
}

// from returns the bytes from an offset on: at least n, unless the file does not have that many.
func (w *window) from(at int64, n int) []byte {
	if b := w.cached(at); len(b) >= n || w.src == nil {
		return b
	}
	size := max(n, windowSize)
	if size > cap(w.buf) {
		if size > windowSize && !w.reaches(at+int64(n)) {
			return nil
		}
		w.buf = make([]byte, size)
	}
	w.start, w.buf = at, w.read(w.buf[:size], at)
	return w.buf
}

// peek reads up to 12 bytes from the file itself, past the cache.
func (w *window) peek(at int64, n int) []byte { return w.read(w.small[:n], at) }

func (w *window) reaches(end int64) bool { return len(w.peek(end-1, 1)) == 1 }

func (w *window) forget() { w.buf = w.buf[:0] }

// release drops a buffer that one large entry or section has stretched.
func (w *window) release() {
	if cap(w.buf) > 16*windowSize {
		w.buf = nil
	}
}

func (w *window) read(b []byte, at int64) []byte {
	n, err := w.src.ReadAt(b, at)
	if err != nil && w.err == nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return b[:n]
}
