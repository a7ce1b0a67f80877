package probe

import (
	"testing"

	"github.com/tarnstream/tarn/internal/config"
)

func TestTheCatalogIsNamedWithoutAnyPartOfItsPassword(t *testing.T) {
	for uri, want := range map[string]string{
		"postgres://tarn:secret@db:5432/lake":     "postgres://db:5432/lake",
		"postgres://tarn@db/lake?password=secret": "postgres://db/lake",
		"postgres://tarn:1234/secret@db/lake":     "sql",
		"postgres://tarn:1234?secret@db/lake":     "sql",
		"postgres://tarn:1234#secret@db/lake":     "sql",
		"postgres://tarn:p@ss#secret@db/lake":     "sql",
	} {
		p := Prober{cfg: config.Default()}
		p.cfg.Catalog.URI = uri
		if got := p.catalogTry().target; got != want {
			t.Errorf("%s is named %q, not %q", uri, got, want)
		}
	}
}
