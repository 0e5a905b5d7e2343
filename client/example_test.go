package client_test

import (
	"context"
	"fmt"
	"log"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
)

// The examples use a daemon whose agent echoes each prompt, or requests a permission for the prompt
// "@ask".

func Example() {
	url, token, stop := startExampleDaemon()
	defer stop()
	ctx := context.Background()

	c := client.New(client.NewReconnecting(client.Config{Resolver: client.Static(url, token)}, client.Retry{}))
	defer c.Close()
	session, err := c.CreateSession(ctx, wire.CreateSessionParams{Scope: wire.ScopeThread})
	if err != nil {
		log.Panic(err)
	}
	for event, err := range c.Turn(ctx, client.Text(session.SessionID, "Explain the cart")) {
		if err != nil {
			log.Panic(err)
		}
		if text, ok := client.AgentText(event); ok {
			fmt.Print(text)
		}
	}
	// Output: echo: Explain the cart
}

func ExampleClient_VoteInSession() {
	url, token, stop := startExampleDaemon()
	defer stop()
	ctx := context.Background()

	c := client.New(client.NewWebSocket(client.Config{Resolver: client.Static(url, token)}))
	defer c.Close()
	session, err := c.CreateSession(ctx, wire.CreateSessionParams{})
	if err != nil {
		log.Panic(err)
	}
	for event, err := range c.Turn(ctx, client.Text(session.SessionID, "@ask")) {
		if err != nil {
			log.Panic(err)
		}
		var request wire.PermissionRequest
		if event.Type == wire.EventPermissionRequest && wire.Unmarshal(event.Data, &request) == nil {
			vote := wire.VoteParams{SessionID: request.SessionID, RequestID: request.RequestID}
			vote.Outcome = wire.Outcome{Outcome: wire.OutcomeSelected, OptionID: "allow"}
			if err := c.VoteInSession(ctx, vote); err != nil {
				log.Panic(err)
			}
		}
		if text, ok := client.AgentText(event); ok {
			fmt.Print(text)
		}
	}
	// Output: permission: allow
}

func ExampleClient_Submit() {
	url, token, stop := startExampleDaemon()
	defer stop()
	ctx := context.Background()
	config := client.Config{Resolver: client.Static(url, token)}

	first := client.New(client.NewREST(config))
	session, err := first.CreateSession(ctx, wire.CreateSessionParams{})
	if err != nil {
		log.Panic(err)
	}
	prompt := client.Text(session.SessionID, "Run the nightly checks")
	prompt.Meta.Qwen.PromptID = "nightly-42"
	if _, err := first.Submit(ctx, prompt); err != nil {
		log.Panic(err)
	}
	first.Close()

	// With the same idempotency key, another client joins the turn or gets its result.
	second := client.New(client.NewREST(config))
	defer second.Close()
	end, err := second.Prompt(ctx, prompt)
	fmt.Println(end.PromptID, end.StopReason, err)
	// Output: nightly-42 end_turn <nil>
}

func ExampleNegotiate() {
	url, token, stop := startExampleDaemon()
	defer stop()

	transport, err := client.Negotiate(context.Background(), client.Config{Resolver: client.Static(url, token)})
	if err != nil {
		log.Panic(err)
	}
	defer transport.Close()
	fmt.Println(transport.Type(), transport.Alive())
	// Output: acp-ws true
}
