package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/access"
)

func TestMistakesInUsersShowNoSecret(t *testing.T) {
	const block = "users:\n- name: ana\n  role: admin\n  "
	for text, want := range map[string]string{
		block + "password: !hunter2":                                                            "starts with ! needs quotes",
		block + "password: *hunter2":                                                            "4: the alias has no anchor",
		block + "password: [hunter2]":                                                           "expected one value",
		block + "password: \"hunter2\\n\"":                                                      "line break",
		block + "password: ${EMPTY}":                                                            "has no password or token",
		block + "password: SCRAM-SHA-256096:hunter2":                                            "not a whole one",
		block + "password: SCRAM-SHA-256$0:AA==$hunter2:a":                                      "iterations",
		block + "token: hunter2":                                                                "not 16 to 4096 ASCII",
		block + "tables: [a]\n  password: hunter2":                                              "sees every table",
		"users: [{name: ana, password:hunter2}]":                                                "space after each colon",
		"users: [{name: ana, password: a,hunter2}]":                                             "holds a comma",
		"users: [{name: ana, password: hunter2}]":                                               "a reader without tables",
		"users: [{password: hunter2}]":                                                          "has no name",
		"users: [{name: 'ana:hunter2'}]":                                                        "no colon",
		"users: [{name: ana, role: root}]":                                                      "reader or admin",
		"users: {ana: hunter2}":                                                                 "expected a list",
		"users: [{name: a, password: hunter2, tables: shop.public.*}]":                          "not topics",
		"users: [&a {name: a, role: admin, password: hunter2}, *a]":                             `two users are named "a"`,
		"users: [&a {name: a, role: admin, token: hunter2-hunter2-hunter2}, {<<: *a, name: b}]": "a and b have the same token",
		"postgres: {tls: {cert_file: a}}":                                                       "postgres.tls: a port needs both",
	} {
		if _, err := parse([]byte(text), "", testEnv); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAVerifierKeepsItsDollars(t *testing.T) {
	verifier, err := access.NewVerifier("x")
	if cfg := mustParse(t, "users: [{name: a, role: admin, password: "+verifier+"}]"); err != nil || cfg.Users[0].Password != verifier {
		t.Errorf("got %q, %v", cfg.Users[0].Password, err)
	}
}

func TestEachPortKeepsToLoopbackWithoutUsers(t *testing.T) {
	for _, port := range new(Config).ports() {
		for host, loopback := range map[string]bool{"127.0.0.1": true, "127.0.0.2": true, "[::1]": true, "": false, "0.0.0.0": false, "[::]": false, "192.0.2.1": false} {
			for rest, excused := range map[string]bool{"": false, "users: []": false, "insecure: true": true, "users: [{name: a, role: admin, password: b}]": true} {
				text := fmt.Sprintf("%s: {listen: '%s:0'}\n%s", port.key, host, rest)
				if err := mustParse(t, text).CheckPorts(); (err == nil) != (loopback || excused) {
					t.Errorf("%q: got %v", text, err)
				}
			}
		}
	}
}

func TestAPortsOwnTLSReplacesTheSharedOne(t *testing.T) {
	cfg := mustParse(t, "postgres: {tls: {cert_file: own, key_file: own}}\ntls: {cert_file: all, key_file: all, client_ca_file: ca}")
	if cfg.HTTP.TLS != cfg.TLS || cfg.Postgres.TLS.CertFile != "own" || cfg.Postgres.TLS.ClientCAFile != "" {
		t.Errorf("got %+v and %+v", cfg.HTTP, cfg.Postgres)
	}
}
