// Package commitlog decodes the commit log of Cassandra 4.0, 4.1 and 5.0 (file versions 7 and 8).
//
// A [Reader] cuts a segment into entries, also while Cassandra is still writing it. A [Decoder] turns
// an entry's mutation into changes, given the tables' definitions. Neither opens files, starts
// goroutines or allocates per row, and neither is safe for concurrent use. The bytes they hand out are
// borrowed: copy what must outlive the next call.
//
// # Segments
//
// A segment is a header and a chain of sections. Integers are big-endian, and a CRC is CRC-32/IEEE.
//
//	header   | version 4 | segment id 8 | n 2 | JSON parameters n | CRC 4 |
//	section  | next 4 | CRC 4 | entries ...                               |
//	         '- sync marker --'
//	entry    | size 4 | CRC 4 | mutation, size bytes | CRC 4 |
//
// The header's CRC covers the version, the low and then the high half of the id, n as four bytes, and
// the parameters. A sync marker's covers the two halves of the id and the marker's own file offset,
// but not next, the file offset of the following marker. An entry's first CRC covers size, and its
// second covers size and the mutation.
//
// Cassandra fills in a marker after the entries behind it, so a marker of zeros is where the log ends
// for now. In a compressed log the entries of a section are one compressed unit:
//
//	section  | next 4 | CRC 4 | uncompressed length 4 | LZ4, Snappy, Deflate or Zstd data |
//
// # Mutations
//
// A mutation holds updates to one partition key, in one or more tables of one keyspace. Counts,
// lengths and times are vints, and each time is a difference from one of the update's three bases.
//
//	mutation | count | update ... |
//	update   | table id 16 | key | flags 1 | bases: timestamp, expiry, TTL | column names |
//	         | [partition deletion] | [static row] | [row estimate] | rows and range bounds ... | 0x01 |
//	row      | flags 1 or 2 | clustering | [timestamp [TTL, expiry]] | [deletion] | [columns present] | cell ... |
//	cell     | flags 1 | [timestamp] | [expiry] | [TTL] | [path] | [value] |
//
// Nothing here states its own length or type, so an update can only be stepped over with its table's
// definition at hand.
//
// # Limits
//
// No length in the input is trusted. A Reader holds a window of 64 KiB, or one entry if that is
// larger, and never more than the file has. For a compressed log it holds one section, of at most
// [MaxSectionSize] and no more than the compressor could have packed into the section's bytes.
// A Decoder holds the cells of one row, at 80 bytes each.
package commitlog
