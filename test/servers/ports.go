package servers

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports come from below the kernel's ephemeral range, so that no outgoing
// connection takes one while its server is starting or stopped.
const firstPort, portCount = 20000, 12000

var portsGiven sync.Map

// FreePort returns a port that is free on loopback and that this process has not been given before.
func FreePort() (int, error) {
	start := rand.IntN(portCount)
	for i := range portCount {
		port := firstPort + (start+i)%portCount
		if _, given := portsGiven.LoadOrStore(port, true); given {
			continue
		}
		if listener, err := net.Listen("tcp", hostPort(loopback, port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, errors.New("no free port on loopback")
}

func assignPorts(ports ...*int) (err error) {
	for _, port := range ports {
		if *port, err = FreePort(); err != nil {
			return err
		}
	}
	return nil
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
