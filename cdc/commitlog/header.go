package commitlog

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const headerFixedSize = 14 // version, id and the length of the parameters

var supportedVersions = []uint32{7, 8}

// header is what a segment says of itself.
type header struct {
	size       int64
	segment    int64
	compressor *compressor
}

// readHeader returns errHeader, an *UnsupportedError or nil. named is the id in the file's name, or 0.
func readHeader(file *window, named int64) (header, error) {
	file.forget()
	b := file.from(0, headerFixedSize)
	if len(b) < headerFixedSize {
		return header{}, errHeader
	}
	version, segment := binary.BigEndian.Uint32(b), int64(binary.BigEndian.Uint64(b[4:]))
	end := headerFixedSize + int(binary.BigEndian.Uint16(b[12:]))
	b = file.from(0, end+4)
	checksOutAs := func(version uint32) bool {
		return len(b) >= end+4 && binary.BigEndian.Uint32(b[end:]) ==
			crcBytes(crcInt(crcSegment(crcInt(0, version), segment), uint32(end-headerFixedSize)), b[headerFixedSize:end])
	}
	intact := checksOutAs(version)
	// Another version may lay out the rest differently, so its own id in place is enough to believe it.
	otherLayout := version != 0 && named != 0 && segment == named && !slices.ContainsFunc(supportedVersions, checksOutAs)
	if !slices.Contains(supportedVersions, version) && (intact || otherLayout) {
		return header{}, &UnsupportedError{segment, fmt.Sprintf("file version %d", version)}
	}
	var parameters struct {
		Compressor string `json:"compressionClass"`
		Cipher     string `json:"encCipher"`
	}
	if !intact || json.Unmarshal(b[headerFixedSize:end], &parameters) != nil {
		return header{}, errHeader
	}
	if parameters.Cipher != "" {
		return header{}, &UnsupportedError{segment, "encryption (transparent_data_encryption_options)"}
	}
	h := header{size: int64(end + 4), segment: segment}
	if class := parameters.Compressor; class != "" {
		i := slices.IndexFunc(compressors, func(c *compressor) bool { return c.class == class[strings.LastIndexByte(class, '.')+1:] })
		if i < 0 {
			return header{}, &UnsupportedError{segment, fmt.Sprintf("the compressor %q", class)}
		}
		h.compressor = compressors[i]
	}
	return h, nil
}
