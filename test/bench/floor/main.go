// Command floor is a minimal durable relay on net/http, as a lower bound on cost. It appends an
// agent's output to a file and forwards it without parsing.
//
//	floor ADDRESS DIR AGENT
package main

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"sync"
)

// relay is one agent with its subscribers.
type relay struct {
	input io.Writer

	mu          sync.Mutex
	subscribers map[chan []byte]bool
}

func startRelay(dir, agent string) *relay {
	command := exec.Command(agent)
	input, inErr := command.StdinPipe()
	output, outErr := command.StdoutPipe()
	file, fileErr := os.CreateTemp(dir, "log")
	for _, err := range []error{inErr, outErr, fileErr, command.Start()} {
		if err != nil {
			log.Fatal(err)
		}
	}
	r := &relay{input: input, subscribers: map[chan []byte]bool{}}
	go r.forwardOutput(io.TeeReader(output, file))
	return r
}

func (r *relay) forwardOutput(output io.Reader) {
	buf := make([]byte, 256<<10)
	for bufferedBytes := 0; ; {
		n, err := output.Read(buf[bufferedBytes:])
		if err != nil {
			return
		}
		completeBytes := bytes.LastIndexByte(buf[:bufferedBytes+n], '\n') + 1
		frames := make([]byte, 0, completeBytes+completeBytes/8+16)
		for line := range bytes.Lines(buf[:completeBytes]) {
			frames = append(append(append(frames, "data: "...), line...), '\n')
		}
		bufferedBytes = copy(buf, buf[completeBytes:bufferedBytes+n])
		r.mu.Lock()
		for subscriber := range r.subscribers {
			subscriber <- frames
		}
		r.mu.Unlock()
	}
}

func (r *relay) serveEvents(w http.ResponseWriter, request *http.Request) {
	queue := make(chan []byte, 1024)
	withLock := func(change func()) {
		r.mu.Lock()
		defer r.mu.Unlock()
		change()
	}
	withLock(func() { r.subscribers[queue] = true })
	defer withLock(func() { delete(r.subscribers, queue) })
	for {
		if len(queue) == 0 {
			w.(http.Flusher).Flush()
		}
		select {
		case frames := <-queue:
			_, _ = w.Write(frames) // A failure ends the request's context.
		case <-request.Context().Done():
			return
		}
	}
}

func main() {
	var relays sync.Map
	getRelay := func(r *http.Request) *relay {
		get, _ := relays.LoadOrStore(r.URL.Path, sync.OnceValue(func() *relay { return startRelay(os.Args[2], os.Args[3]) }))
		return get.(func() *relay)()
	}
	http.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) { getRelay(r).serveEvents(w, r) })
	http.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		message, _ := io.ReadAll(r.Body) // The benchmark detects a truncated message.
		_, _ = getRelay(r).input.Write(append(message, '\n'))
		w.WriteHeader(http.StatusAccepted)
	})
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}
