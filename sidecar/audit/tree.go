package audit

import (
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// A tree is a Merkle tree reduced to the roots of its full subtrees, largest first.
type tree Start

func (t *tree) cursor() Cursor { return cursorAt(t.Origin, t.Size) }

func (t *tree) start() *Start { return &Start{t.Origin, t.Size, slices.Clone(t.Frontier)} }

func (t *tree) wellFormed() bool {
	return t.Size >= 0 && len(t.Frontier) == bits.OnesCount64(uint64(t.Size))
}

// add appends a leaf. made, if not nil, hears of each subtree that it completes.
func (t *tree) add(hash tlog.Hash, made func(level int, n int64, hash tlog.Hash)) {
	for level, n := 0, t.Size; ; level, n = level+1, n>>1 {
		if made != nil {
			made(level, n, hash)
		}
		if n&1 == 0 {
			break
		}
		last := len(t.Frontier) - 1
		hash, t.Frontier = tlog.NodeHash(t.Frontier[last], hash), t.Frontier[:last]
	}
	t.Frontier = append(t.Frontier, hash)
	t.Size++
}

func (t *tree) root() (root tlog.Hash) {
	for i, hash := range slices.Backward(t.Frontier) {
		if i < len(t.Frontier)-1 {
			hash = tlog.NodeHash(hash, root)
		}
		root = hash
	}
	return root
}

// prove returns the proof of one of leaves, in the tree that has them added.
// The frontier has every older hash that such a proof needs.
func (t *tree) prove(leaves []tlog.Hash, index int64) (tlog.RecordProof, error) {
	stored := make(map[int64]tlog.Hash)
	keep := func(level int, n int64, hash tlog.Hash) { stored[tlog.StoredHashIndex(level, n)] = hash }
	rest := t.Size
	for _, hash := range slices.Backward(t.Frontier) {
		level := bits.TrailingZeros64(uint64(rest))
		rest -= 1 << level
		keep(level, rest>>level, hash)
	}
	grown := (*tree)(t.start())
	for _, leaf := range leaves {
		grown.add(leaf, keep)
	}
	return tlog.ProveRecord(grown.Size, index, tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	}))
}
