package wal

import "encoding/binary"

// Checksum is SQLite's running checksum over the log.
type Checksum [2]uint32

// nativeBigEndian reports the byte order of the index, which is the machine's.
func nativeBigEndian() bool { return binary.NativeEndian.Uint16([]byte{0, 1}) == 1 }

// add extends the checksum over b, whose length is a multiple of 8.
func (c Checksum) add(b []byte, bigEndian bool) Checksum {
	s0, s1 := c[0], c[1]
	if bigEndian {
		for ; len(b) >= 8; b = b[8:] {
			s0 += binary.BigEndian.Uint32(b) + s1
			s1 += binary.BigEndian.Uint32(b[4:]) + s0
		}
		return Checksum{s0, s1}
	}
	// Every byte that the application writes passes through here, hence the unrolling.
	le := binary.LittleEndian
	for ; len(b) >= 32; b = b[32:] {
		s0 += le.Uint32(b) + s1
		s1 += le.Uint32(b[4:]) + s0
		s0 += le.Uint32(b[8:]) + s1
		s1 += le.Uint32(b[12:]) + s0
		s0 += le.Uint32(b[16:]) + s1
		s1 += le.Uint32(b[20:]) + s0
		s0 += le.Uint32(b[24:]) + s1
		s1 += le.Uint32(b[28:]) + s0
	}
	for ; len(b) >= 8; b = b[8:] {
		s0 += le.Uint32(b) + s1
		s1 += le.Uint32(b[4:]) + s0
	}
	return Checksum{s0, s1}
}

func readChecksum(b []byte, order binary.ByteOrder) Checksum {
	return Checksum{order.Uint32(b), order.Uint32(b[4:])}
}
