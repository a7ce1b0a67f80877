//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"
)

// These ports are below those that the kernel picks from, so no other test's socket
// takes one while its server starts or is down.
const firstPort, portCount = 12000, 10000

var portsTried atomic.Int32

// freeAddrs returns addresses of loopback that it has not returned before.
func freeAddrs(n int) (addrs []string, _ error) {
	for len(addrs) < n {
		tried := int(portsTried.Add(1))
		// Two runs on one machine start far apart.
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", firstPort+(100*(os.Getpid()%100)+tried)%portCount))
		if err == nil {
			addrs = append(addrs, listener.Addr().String())
			_ = listener.Close()
		} else if tried > portCount {
			return nil, err
		}
	}
	return addrs, nil
}
