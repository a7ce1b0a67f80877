//go:build e2e

package e2e

import "testing"

func TestPinotsClientsAndPyarrow(t *testing.T) {
	t.Parallel()
	n := startClientNode(t, `users: [{name: ann, password: "ann's s3cret", tables: [kinds]}]`)
	_, err := output(pythonPath, "pinot_clients.py", n.url)
	must(t, err)
}
