package audit

import (
	"bytes"
	"encoding/json/v2"
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// twoLogs has 22 records, the second log under another key.
func twoLogs(t *testing.T) (*world, []string) {
	w := newWorld(t)
	w.seal(3)
	w.seal(2)
	w.restart(must(NewNotary(keyOf(2), envelope.PublicKey(keyOf(1)))))
	w.seal(2)
	w.seal(3)
	return w, slices.Collect(strings.Lines(w.export()))
}

// refit edits the records as a forger would, who also mends each hash and index.
func refit(lines []string, edit func(i int, l *Line)) []string {
	var index int64
	for i, text := range lines {
		if l := must(parseLine([]byte(strings.TrimSpace(text)))); l.Start != nil {
			index = 0
		} else if l.Record != nil {
			edit(i, l)
			l.Index, l.Hash = index, tlog.RecordHash(l.Record)
			lines[i], index = string(l.AppendTo(nil)), index+1
		}
	}
	return lines
}

func TestEachOfAThousandDamagesIsCaught(t *testing.T) {
	w, whole := twoLogs(t)
	w.intact(text(strings.Join(whole, "")), 22)
	latest := must(w.Get(t.Context(), headKey)).Value
	random := rand.New(rand.NewPCG(8, 1000))
	keep := func(int, *Line) {}
	isRecord := func(line string) bool { return strings.HasPrefix(line, `{"v":1,"index"`) }
	// Each takes two different lines, other than the end. Those that are exact must be found at i, if it is a record.
	damages := []struct {
		name  string
		exact bool
		apply func(lines []string, i, j int) []string
	}{
		{"flip a bit", true, func(l []string, i, _ int) []string {
			b := []byte(l[i])
			b[random.IntN(len(b))] ^= 1 << random.IntN(8)
			l[i] = string(b)
			return l
		}},
		{"drop a byte", true, func(l []string, i, _ int) []string {
			at := random.IntN(len(l[i]))
			l[i] = l[i][:at] + l[i][at+1:]
			return l
		}},
		{"add a member", true, func(l []string, i, _ int) []string { l[i] = `{"approved":true,` + l[i][1:]; return l }},
		{"remove", true, func(l []string, i, _ int) []string { return slices.Delete(l, i, i+1) }},
		{"remove a stretch", false, func(l []string, i, j int) []string { return slices.Delete(l, min(i, j), max(i, j)) }},
		{"behead", false, func(l []string, i, _ int) []string { return l[i+1:] }},
		{"swap", false, func(l []string, i, j int) []string { l[i], l[j] = l[j], l[i]; return l }},
		{"insert", false, func(l []string, i, j int) []string { return slices.Insert(l, i, l[j]) }},
		{"cut at a line", false, func(l []string, i, _ int) []string { return l[:i] }},
		{"cut in a line", true, func(l []string, i, _ int) []string { return append(l[:i], l[i][:1+random.IntN(len(l[i])-2)]) }},
		{"remove and refit", false, func(l []string, i, _ int) []string { return refit(slices.Delete(l, i, i+1), keep) }},
		{"swap and refit", false, func(l []string, i, j int) []string { l[i], l[j] = l[j], l[i]; return refit(l, keep) }},
		{"edit and refit", false, func(l []string, i, _ int) []string {
			for !isRecord(l[i]) {
				i = (i + 1) % len(l)
			}
			return refit(l, func(at int, line *Line) {
				if at == i {
					line.Record = bytes.Replace(line.Record, []byte(`"kind"`), []byte(`"by":"x","kind"`), 1)
				}
			})
		}},
	}
	for seen := map[string]bool{}; len(seen) < 1000; {
		d, pair := damages[random.IntN(len(damages))], random.Perm(len(whole)-1)
		i := pair[0]
		damaged := strings.Join(d.apply(slices.Clone(whole), i, pair[1]), "")
		if seen[damaged] {
			continue
		}
		seen[damaged] = true
		r := w.verify(text(damaged))
		if r.Damage == nil && r.Unproved && d.name == "cut at a line" {
			r = must(Verify(t.Context(), text(damaged), Checks{Notary: w.notary, Checkpoint: string(latest)}))
		}
		if r.Damage == nil {
			t.Errorf("%s at line %d was not caught", d.name, i+1)
		} else if d.exact && isRecord(whole[i]) && r.Damage.Line != i+1 {
			t.Errorf("%s at line %d was reported as %v", d.name, i+1, r.Damage)
		}
	}
}

func TestTheSignedEndGivesAwayARemovedFirstLog(t *testing.T) {
	w, lines := twoLogs(t)
	second := 1 + slices.IndexFunc(lines[1:], func(line string) bool { return strings.Contains(line, `"start"`) })
	w.damaged(w.verify(text(strings.Join(lines[second:], ""))), "its beginning was cut off")
}

func TestARecordCannotBeHiddenAsRawBytes(t *testing.T) {
	w, lines := twoLogs(t)
	l := must(parseLine([]byte(strings.TrimSpace(lines[3]))))
	l.Raw, l.Record = l.Record, nil
	lines[3] = string(l.AppendTo(nil))
	w.damaged(w.verify(text(strings.Join(lines, ""))), "hidden")

	w.commit(func(b *ledger.Batch) { b.Append([]byte("{\n}")) })
	w.seal(0)
	w.intact(text(w.export()), 23)
}

func TestAFileThatWasSavedAgain(t *testing.T) {
	w, lines := twoLogs(t)
	whole := strings.Join(lines, "")
	w.intact(text("\uFEFF"+strings.ReplaceAll(whole, "\n", "\r\n")), 22)
	w.intact(text(strings.TrimSpace(whole)), 22)
	w.damaged(w.verify(text("\xFF\xFE{\x00")), "UTF-16")
	w.damaged(w.verify(text("\x1F\x8B\x08")), "zcat")
	w.damaged(w.verify(text(whole+"\n")), "blank")
	w.damaged(w.verify(text(`{"keys":[]}`+"\n")), "not a line of an audit log")
	w.damaged(w.verify(text(strings.ReplaceAll(whole, `"v":1,`, `"v": 1, `))), "JSON tool")
}

func TestEveryKeyThatSealedMustBeGiven(t *testing.T) {
	w, lines := twoLogs(t)
	set := envelope.NewKeyring(nil, envelope.TrustedKey{Key: envelope.PublicKey(keyOf(1)), Trust: envelope.Approve}).JWKS()
	w.notary = must(NewNotary(nil, must(ParseKeys(must(json.Marshal(set))))...))
	r := w.verify(text(strings.Join(lines, "")))
	if w.damaged(r, "not among those given"); r.Records != 11 {
		t.Errorf("%d records were proved under the first key", r.Records)
	}
}

func TestAVoteThatWasForgedBeforeItWasSealed(t *testing.T) {
	w := newWorld(t)
	keys := envelope.NewKeyring(keyOf(1), envelope.TrustedKey{Key: envelope.PublicKey(keyOf(1)), Trust: envelope.Approve})
	token := must(approvers.SignedVote.Sign(keys, &approvers.Vote{ActionID: "a", Person: "lee", Choice: approvers.Approve, At: 1}))
	for _, person := range []string{"lee", "dana"} {
		claim := record.AuditEntry{ID: "a", Kind: record.VoteClaim, At: 1, Result: "approve", By: person, Token: string(token)}
		w.commit(func(b *ledger.Batch) { b.Append(must(json.Marshal(claim))) })
	}
	w.seal(0)
	w.damaged(must(Verify(t.Context(), text(w.export()), Checks{Notary: w.notary, Signatures: true})), "record 2: its token was signed for another")
}

func TestAReceiptProvesOneActionAndShowsNoOther(t *testing.T) {
	w := newWorld(t)
	(&Journal{Ledger: w, Log: quiet}).Policy(t.Context(), "p1", []PolicyFile{NewPolicyFile("a.rego", []byte("package countersign"))})
	for actions := range 5 {
		w.seal(actions)
	}
	export := w.export()
	for n := range w.actions {
		receipt := string(must(text(export).Receipt(t.Context(), idOf(n), false)).Text)
		w.intact(text(receipt), 3)
		if strings.Count(receipt, "action-") != 3 || !strings.Contains(receipt, "package countersign") || strings.Contains(receipt, `"payload"`) {
			t.Errorf("the receipt is %s", receipt)
		}
		w.damaged(w.verify(text(strings.Replace(receipt, idOf(n), "another", 1))), "not about action")
		forged := refit(slices.Collect(strings.Lines(strings.Replace(receipt, "executed", "denied", 1))), func(int, *Line) {})
		w.damaged(w.verify(text(strings.Join(forged, ""))), "the proof does not lead")
		l := slices.Collect(strings.Lines(receipt))
		w.damaged(w.verify(text(receipt+l[3])), "repeated or moved")
		w.damaged(w.verify(text(l[0]+l[3]+l[1]+l[2])), "repeated or moved")
	}
}

var million = flag.String("million", "", "write an export of a million records to this `file`, and its keys to file.jwks")

func TestAMillionRecords(t *testing.T) {
	if *million == "" {
		t.Skip("give -million FILE")
	}
	w := newWorld(t)
	for range 500 {
		w.claim(1000)
	}
	began := time.Now()
	w.seal(0)
	t.Logf("sealed in %s", time.Since(began))
	export := w.exporter()
	file := must(export.Resume(*million))
	w.check(export.Run(t.Context(), file))
	w.check(file.Close())
	w.check(os.WriteFile(*million+".jwks", must(json.Marshal(w.notary.tokens.JWKS())), 0o600))
	began = time.Now()
	w.intact(must(Open(*million)), 1_000_001)
	t.Logf("verified in %s", time.Since(began))
}
