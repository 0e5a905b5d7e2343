// Command demomodel serves the offline demo model and prints its base URL.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
)

func main() {
	address := flag.String("listen", "127.0.0.1:0", "the address to listen on")
	flag.Parse()
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s/v1\n", listener.Addr())
	log.Fatal(http.Serve(listener, &demomodel.Model{DiscardRequests: true}))
}
