package page_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/sqlite/page"
)

const size page.Size = 512

func filled(b byte) []byte { return bytes.Repeat([]byte{b}, int(size)) }

func tableOf(contents ...byte) *page.Table {
	table := page.NewTable(size)
	for i, b := range contents {
		table.Put(page.Number(i+1), filled(b))
	}
	return table
}

func TestChecksumDependsOnlyOnTheContents(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	table, contents := page.NewTable(size), []byte{}
	for range 500 {
		n := 1 + random.IntN(40)
		if n > len(contents) {
			contents = append(contents, make([]byte, n-len(contents))...)
		}
		if random.IntN(8) == 0 {
			contents = contents[:n]
			table.Resize(page.Number(n))
		} else {
			contents[n-1] = byte(random.IntN(4))
			table.Put(page.Number(n), filled(contents[n-1]))
		}
		require.Equal(t, tableOf(contents...).State(), table.State())
	}
}

func TestSwappedPagesChangeTheChecksum(t *testing.T) {
	require.NotEqual(t, tableOf(1, 2, 3).State(), tableOf(1, 3, 2).State())
	require.NotEqual(t, tableOf(1, 2, 0).State(), tableOf(1, 0, 2).State())
}

func TestOnlyReplicaLocalBytesOfPageOneAreIgnored(t *testing.T) {
	table := page.NewTable(size)
	for at := range int(size) {
		changed := filled(1)
		changed[at]++
		local := at >= 24 && at < 28 || at >= 40 && at < 44 || at >= 92 && at < 100
		require.Equal(t, local, table.Hash(1, changed) == table.Hash(1, filled(1)), "byte %d", at)
		require.NotEqual(t, table.Hash(2, changed), table.Hash(2, filled(1)))
	}
}

func TestSavedHashesAreProvedOnReading(t *testing.T) {
	table := tableOf(1, 2, 3)
	var saved bytes.Buffer
	require.NoError(t, table.WriteHashes(&saved))
	read, err := page.ReadTable(bytes.NewReader(saved.Bytes()), table.State())
	require.NoError(t, err)
	require.Equal(t, table, read)

	_, err = page.ReadTable(bytes.NewReader(saved.Bytes()[:20]), table.State())
	require.ErrorContains(t, err, "page 3")
	saved.Bytes()[9] ^= 1
	_, err = page.ReadTable(&saved, table.State())
	require.ErrorContains(t, err, "checksum")
}

func everything(page.Number, page.Number) bool { return true }

func TestBasisVouchesOnlyForEqualRangesAndKeepsToItsLimit(t *testing.T) {
	for _, limit := range []int{1 << 20, 100} {
		standby := tableOf(bytes.Repeat([]byte{7}, 1000)...)
		encoded := page.EncodeBasis(standby, limit, everything)
		require.LessOrEqual(t, len(encoded), limit)
		basis, err := page.ParseBasis(encoded)
		require.NoError(t, err)

		primary := standby.Clone()
		primary.Put(500, filled(8))
		var held int
		for n := page.Number(1); n <= 1000; n++ {
			count := basis.Held(primary, n)
			require.False(t, n <= 500 && 500 < n+count, "pages from %d on are said to be held", n)
			held += int(min(count, 1))
		}
		require.Greater(t, held, 800)
	}
	require.Nil(t, page.EncodeBasis(tableOf(0, 0), 100, everything))
}

func TestNewerFormatsAreRefusedByName(t *testing.T) {
	_, err := page.ParseMark([]byte{2})
	require.ErrorContains(t, err, "format 2")
	_, err = page.ParseBasis([]byte{2})
	require.ErrorContains(t, err, "format 2")
}

func TestTransactionThatEndsInsideAPageIsAnError(t *testing.T) {
	body := page.AppendRecord(nil, 1, filled(1))
	err := new(page.Decoder).Each(bytes.NewReader(body[:100]), page.State{Size: size, Pages: 1}, nil)
	require.ErrorIs(t, err, page.ErrMalformed)
}

func FuzzMark(f *testing.F) {
	f.Add(page.Mark{State: page.State{Size: 65536, Pages: 9, Checksum: 1}, Gap: true, Salts: 2, Frame: 3}.Encode())
	f.Add(page.Mark{State: page.State{Size: 500, Pages: 1}, Schema: true}.Encode())
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, b []byte) {
		if mark, err := page.ParseMark(b); err == nil {
			require.True(t, mark.State.Size.Valid())
			require.Equal(t, b, mark.Encode())
		}
	})
}

func FuzzBody(f *testing.F) {
	for _, n := range []page.Number{0, 2, 11, size.LockPage()} {
		f.Add(page.AppendRecord(page.AppendRecord(nil, 1, filled(1)), n, filled(2)))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		err := new(page.Decoder).Each(bytes.NewReader(b), page.State{Size: size, Pages: 10}, func(n page.Number, data []byte) error {
			require.True(t, n >= 1 && n <= 10)
			require.Len(t, data, int(size))
			return nil
		})
		if len(b)%(page.NumberSize+int(size)) != 0 {
			require.Error(t, err)
		}
	})
}

func FuzzBasis(f *testing.F) {
	table := tableOf(bytes.Repeat([]byte{1}, 100)...)
	f.Add(page.EncodeBasis(table, 100, everything), uint8(40))
	f.Add([]byte{1, 0, 0, 0, 0}, uint8(0))
	f.Add([]byte{1, 255, 255, 255, 255, 0, 0, 0, 1, 1, 2, 3, 4, 5, 6, 7, 8}, uint8(9))
	f.Fuzz(func(t *testing.T, b []byte, n uint8) {
		if basis, err := page.ParseBasis(b); err == nil {
			require.Zero(t, basis.Held(tableOf(bytes.Repeat([]byte{2}, 256)...), page.Number(n)+1))
		}
	})
}

func FuzzHeader(f *testing.F) {
	f.Add(append([]byte("SQLite format 3\x00\x00\x01\x02\x02\x00\x40\x20\x20"), make([]byte, 100)...))
	f.Add(append([]byte("SQLite format 3\x00\x03\x00\x02\x02\x00\x40\x20\x20"), make([]byte, 100)...))
	f.Add([]byte("SQLite format 3\x00"))
	f.Fuzz(func(t *testing.T, b []byte) {
		page.Blank(b)
		if header, err := page.ParseHeader(b); err == nil {
			require.True(t, header.Size.Valid())
		} else {
			require.ErrorIs(t, err, page.ErrNotDatabase)
		}
	})
}
