package servers

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// A Proxy forwards TCP connections to one server, and can cut or slow them.
//
// A Cassandra driver connects to the addresses that nodes report, not only to the
// one it is given: see Set.ProxiedCassandra.
type Proxy struct {
	Host string
	Port int

	target   string
	listener net.Listener
	// exempt tells from a connection's first bytes that faults must leave it alone.
	exempt func(*bufio.Reader) bool

	mu    sync.Mutex
	delay time.Duration
	link  context.Context // cancelled while the link is cut
	cut   context.CancelFunc
}

// Proxy starts a proxy on 127.0.0.1 to target, a host:port.
func (s *Set) Proxy(target string) (*Proxy, error) {
	p := &Proxy{Host: loopback, target: target}
	if err := assignPorts(&p.Port); err != nil {
		return nil, err
	}
	return p, s.serve(p)
}

// proxiedHost is the address that a node behind a proxy reports to its clients.
const proxiedHost = "127.0.0.2"

// ProxiedCassandra starts a lone node that reports the proxy's address as its own,
// so that every connection of a driver given that address goes through the proxy.
// The node's own Session goes around it.
func (s *Set) ProxiedCassandra(ctx context.Context, options CassandraOptions) (*Cassandra, *Proxy, error) {
	node, err := s.startLoneNode(ctx, options, proxiedHost)
	if err != nil {
		return nil, nil, err
	}
	p := &Proxy{Host: proxiedHost, Port: node.Port, target: node.Address()}
	return node, p, s.serve(p)
}

func (s *Set) serve(p *Proxy) (err error) {
	if p.listener, err = net.Listen("tcp", p.Address()); err != nil {
		return err
	}
	p.link, p.cut = context.WithCancel(context.Background())
	go func() {
		for {
			client, err := p.listener.Accept()
			if err != nil {
				return
			}
			go p.forward(client)
		}
	}()
	return s.Own(func() {
		_ = p.listener.Close()
		p.Cut()
	})
}

// Address is the host:port that clients connect to.
func (p *Proxy) Address() string { return hostPort(p.Host, p.Port) }

// Cut closes every connection, and each new one until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Delay holds data that arrives from now on for d, in each direction, until Restore.
// Held data is still delivered after its sender has gone, as a late write is.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// Restore ends a cut and a delay. Data that is being held still waits its time.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = 0
	if p.link.Err() != nil {
		p.link, p.cut = context.WithCancel(context.Background())
	}
}

func (p *Proxy) state() (link context.Context, delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.link, p.delay
}

func (p *Proxy) forward(client net.Conn) {
	defer client.Close()
	requests := bufio.NewReader(client)
	link := context.Background()
	if p.exempt == nil || !p.exempt(requests) {
		link, _ = p.state()
	}
	upstream, err := new(net.Dialer).DialContext(link, "tcp", p.target)
	if err != nil {
		return
	}
	defer upstream.Close()
	defer context.AfterFunc(link, func() { _, _ = client.Close(), upstream.Close() })()

	var directions sync.WaitGroup
	directions.Go(func() { p.relay(link, upstream.(*net.TCPConn), client, requests) })
	directions.Go(func() { p.relay(link, client.(*net.TCPConn), upstream, upstream) })
	directions.Wait()
}

// relay copies one direction. Reading runs ahead of writing, so a delay adds
// latency without limiting throughput to a chunk per delay.
func (p *Proxy) relay(link context.Context, to *net.TCPConn, source io.Closer, from io.Reader) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 1024)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			_, delay := p.state()
			chunks <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	for c := range chunks {
		if wait := time.Until(c.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-link.Done():
			}
		}
		if link.Err() != nil {
			continue
		}
		if _, err := to.Write(c.data); err != nil {
			// Stop taking data for a peer that has gone, so that its sender finds out.
			_ = source.Close()
		}
	}
	_ = to.CloseWrite()
}
