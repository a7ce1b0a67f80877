package starter

import (
	"math/rand/v2"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestCoverMatchesWhatIsKeptAndNothingAvoided(t *testing.T) {
	for seed := range uint64(200) {
		random, names := rand.New(rand.NewPCG(seed, 0)), []string{}
		for range 40 {
			name := make([]byte, 1+random.IntN(5))
			for i := range name {
				name[i] = "ab.-"[random.IntN(4)]
			}
			names = append(names, string(name))
		}
		slices.Sort(names)
		var kept, avoided []string
		for i, name := range slices.Compact(names) {
			if i > 0 && random.IntN(5) == 0 {
				avoided = append(avoided, name)
			} else {
				kept = append(kept, name)
			}
		}
		patterns := cover(kept, avoided)
		for _, name := range slices.Concat(kept, avoided) {
			if slices.ContainsFunc(patterns, func(p string) bool { return matches(p, name) }) != slices.Contains(kept, name) {
				t.Fatalf("seed %d: %q is wrong about %s", seed, patterns, name)
			}
		}
	}
}

func TestTextStaysText(t *testing.T) {
	for _, text := range []string{"007", "null", "*", "a: b # c", "a\"\\\n- b", "é\u2028\u00a0\x7f\u0085😀"} {
		var got []string
		if err := yaml.Unmarshal([]byte("- "+quoted(text)+" # "+comment(text)), &got); err != nil || !slices.Equal(got, []string{text}) {
			t.Errorf("%q became %q: %v", text, got, err)
		}
	}
}

func TestOwnersByName(t *testing.T) {
	for owned, topics := range map[bool][]string{
		true:  {"_schemas", "connect-configs", "my_connect_statuses", "docker-connect-offsets", "connect-cluster-status", "schemahistory.shop", "app-counts-changelog"},
		false: {"orders", "shop.public.order_status", "connections.status", "disconnect-status", "changelog", "product-changelog", "shop.public.history"},
	} {
		for _, topic := range topics {
			if got := ownerByName(topic); (got != "") != owned {
				t.Errorf("%s: %q", topic, got)
			}
		}
	}
}
