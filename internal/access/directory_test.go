package access

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const (
	// pencil is the verifier of RFC 7677's example.
	pencil    = "SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==$WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU="
	anaToken  = "ana-0123456789abcdef"
	botToken  = "bot-0123456789abcdef"
	nextToken = "bot-fedcba9876543210"
)

func testDirectory(t testing.TB) *Directory {
	t.Helper()
	made, err := NewVerifier("caf\u00e9")
	if err != nil {
		t.Fatal(err)
	}
	d, err := NewDirectory(Accounts{
		{Name: "ana", Role: Admin, Password: pencil, Token: anaToken},
		{Name: "ben", Tables: []string{"orders"}, Password: "p:ss word"},
		{Name: "bot", Metrics: true, Tokens: []string{botToken, nextToken}},
		{Name: "cleo", Role: Admin, Password: made},
	})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// logins hold alike for Basic authentication and for SCRAM.
var logins = []struct {
	name, secret string
	right        bool
}{
	{"ana", "pencil", true},
	{"ana", anaToken, true},
	{"ben", "p:ss word", true},
	{"bot", botToken, true},
	{"bot", nextToken, true},
	{"cleo", "cafe\u0301", true},
	{"ana", "Pencil", false},
	{"ana", pencil, false},
	{"ana", botToken, false},
	{"Ana", "pencil", false},
	{"an", "apencil", false},
	{"ben", "pencil", false},
	{"bot", "", false},
	{"nobody", "pencil", false},
	{"nobody", "", false},
}

func TestPasswordsAndTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := testDirectory(t)
		for range 2 { // The second round meets what the first has cached.
			for _, c := range logins {
				began := time.Now()
				u := d.ByPassword(c.name, c.secret)
				if (u != nil) != c.right || c.right && u.Name != c.name || (time.Since(began) == refusalDelay) == c.right {
					t.Errorf("%+v: got %+v after %s", c, u, time.Since(began))
				}
			}
		}
		for token, want := range map[string]string{anaToken: "ana", nextToken: "bot", d.OwnerToken(): "tarn:owner", "": "", "pencil": "", botToken[1:]: ""} {
			if u := d.ByToken(token); (u == nil) != (want == "") || u != nil && u.Name != want {
				t.Errorf("token %q: got %+v", token, u)
			}
		}
	})
}

func TestAFloodOfWrongPasswordsIsPacedAndSparesKnownOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := testDirectory(t)
		d.ByPassword("ana", "pencil")
		began := time.Now()
		var flood sync.WaitGroup
		for range 1000 {
			flood.Go(func() { d.ByPassword("ana", "guess") })
		}
		synctest.Wait()
		if d.ByPassword("ana", "pencil") == nil || time.Since(began) != 0 {
			t.Errorf("a known password waited %s, or was refused", time.Since(began))
		}
		flood.Wait()
		if took := time.Since(began); took < turnPatience || took > turnPatience+2*refusalDelay {
			t.Errorf("the flood took %s, so it was not tried in turn and then shed", took)
		}
	})
}

func TestWhatAReaderSees(t *testing.T) {
	u := &User{Role: Reader, Tables: []string{"Orders", "shop_*", "crm_errors"}}
	for table, want := range map[string]bool{
		"orders": true, "ORDERS": true, "shop_items": true, "crm_errors": true,
		"orders2": false, "": false, "shop_errors": false, "SHOP_ERRORS": false,
	} {
		if u.Sees(table) != want || (*User)(nil).Sees(table) || !Anyone().Sees(table) {
			t.Errorf("%q: want %t for the reader, false for nobody, and true for an admin", table, want)
		}
	}
}

func FuzzAccount(f *testing.F) {
	f.Add("ana", pencil, anaToken, "shop_*")
	f.Add("ana", strings.ReplaceAll(pencil, "$", ""), "", "[")
	f.Fuzz(func(t *testing.T, name, password, token, table string) {
		account := Account{Name: name, Password: password, Token: token, Tables: []string{table}}
		if v, err := parseVerifier(password); account.Validate() != nil || err == nil && v.iterations > defaultIterations {
			return
		}
		d, err := NewDirectory(Accounts{account})
		if err != nil {
			t.Fatalf("a valid account: %v", err)
		}
		if token != "" && d.ByToken(token) == nil || password != "" && !isVerifier(password) && d.ByPassword(name, password) == nil {
			t.Error("a valid account cannot log in")
		}
	})
}
