package transcript

import (
	"context"
	"fmt"
	"io"
	"iter"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
)

// Display renders events.
type Display interface {
	PrintEvent(wire.Event) error
	// EndLine terminates a partial line.
	EndLine() error
}

// Options configure FollowEvents.
type Options struct {
	Display Display
	// ErrOut receives the dialogs.
	ErrOut io.Writer
	// Terminal is the user's input, or nil if there is no terminal.
	Terminal io.Reader
	// RespondUnattended applies without a terminal. If true, permission requests are denied
	// and questions are reported as unanswered; if false, both are left to other clients.
	RespondUnattended bool
	// SkipQuestions is RespondUnattended for questions only.
	SkipQuestions bool
	Vote          func(context.Context, wire.VoteParams) error
}

// Result summarizes the events that FollowEvents displayed.
type Result struct {
	// LastTurnEnd is nil if no turn ended.
	LastTurnEnd *wire.TurnEnd
	// Denied is true if this client denied a permission request, and DeniedUnattended if it did so for lack of a terminal.
	Denied, DeniedUnattended bool
}

// FollowEvents displays history and then live, and opens a dialog for each pending
// permission request. It returns when live ends.
func FollowEvents(ctx context.Context, options Options, history []wire.Event, live iter.Seq2[wire.Event, error]) (Result, error) {
	f := &follower{options: options, input: terminalInput{source: options.Terminal}, requests: newRequestQueue()}
	err := f.runLoop(ctx, history, live)
	if closeErr := f.abortDialog(""); err == nil {
		err = closeErr
	}
	_ = options.Display.EndLine() // An earlier write has returned any error of the output.
	return f.result, err
}

type follower struct {
	options  Options
	input    terminalInput
	requests *requestQueue
	result   Result

	// activeDialog is the dialog on the screen. Events are buffered meanwhile, so that
	// the agent's output can neither scroll it away nor imitate it.
	activeDialog   *dialog
	bufferedEvents []wire.Event
}

func (f *follower) runLoop(ctx context.Context, history []wire.Event, live iter.Seq2[wire.Event, error]) (err error) {
	for _, event := range history {
		if err := f.handleEvent(event); err != nil {
			return err
		}
	}
	done := make(chan struct{})
	defer close(done)
	items := startReceiving(live, done)
	for err == nil {
		if err := f.openNextDialog(ctx); err != nil {
			return err
		}
		select {
		case item, ok := <-items:
			if !ok || item.err != nil {
				return item.err
			}
			err = f.handleEvent(item.event)
		case line, ok := <-f.input.lines:
			if ok {
				err = f.handleInputLine(ctx, line)
			} else {
				err = f.handleInputEOF()
			}
		}
	}
	return err
}

type eventOrError struct {
	event wire.Event
	err   error
}

// startReceiving sends events to a channel until done is closed.
func startReceiving(events iter.Seq2[wire.Event, error], done <-chan struct{}) <-chan eventOrError {
	items := make(chan eventOrError)
	go func() {
		defer close(items)
		for event, err := range events {
			select {
			case items <- eventOrError{event, err}:
			case <-done:
				return
			}
		}
	}()
	return items
}

func (f *follower) handleEvent(event wire.Event) error {
	if isDuplicate := f.requests.recordEvent(event); isDuplicate {
		return nil
	}
	if f.activeDialog != nil && f.activeDialog.isResolvedBy(event) {
		if err := f.abortDialog("(resolved by another client or by the daemon)"); err != nil {
			return err
		}
	}
	if f.activeDialog != nil {
		f.bufferedEvents = append(f.bufferedEvents, event)
		return nil
	}
	return f.printEvent(event)
}

func (f *follower) printEvent(event wire.Event) error {
	if event.Type.EndsTurn() {
		f.result.LastTurnEnd = new(wire.TurnEnd)
		if err := wire.Unmarshal(event.Data, f.result.LastTurnEnd); err != nil {
			return err
		}
	}
	return f.options.Display.PrintEvent(event)
}

// abortDialog closes the active dialog, if there is one, without a vote.
func (f *follower) abortDialog(reason string) error {
	if f.activeDialog != nil {
		fmt.Fprintln(f.options.ErrOut, reason)
	}
	return f.closeDialog()
}

func (f *follower) closeDialog() error {
	events := f.bufferedEvents
	f.activeDialog, f.bufferedEvents = nil, nil
	for _, event := range events {
		if err := f.printEvent(event); err != nil {
			return err
		}
	}
	return nil
}

// openNextDialog shows the next pending request. Without a terminal, it handles all pending requests.
func (f *follower) openNextDialog(ctx context.Context) error {
	for f.activeDialog == nil {
		next := f.requests.popFront()
		if next == nil {
			return nil
		}
		if err := f.options.Display.EndLine(); err != nil {
			return err
		}
		if f.input.discardTypeAhead() {
			f.activeDialog = next
			next.printRequest(f.options.ErrOut)
		} else if err := f.handleUnattended(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) handleUnattended(ctx context.Context, d *dialog) error {
	label, ballot := "denied: stdin is not a terminal", d.buildBallot(wire.OptionRejectOnce)
	switch {
	case d.hasQuestions() && (f.options.RespondUnattended || f.options.SkipQuestions):
		label, ballot = "question not answered: stdin is not a terminal", d.BuildUnansweredBallot()
	case !f.options.RespondUnattended:
		fmt.Fprintf(f.options.ErrOut, "[waiting for another client to respond] %s\n", d.getTitle())
		return nil
	}
	fmt.Fprintf(f.options.ErrOut, "[%s] %s\n", label, d.getTitle())
	denied, err := f.sendVote(ctx, d, ballot)
	f.result.DeniedUnattended = f.result.DeniedUnattended || denied
	return err
}

func (f *follower) handleInputLine(ctx context.Context, line string) error {
	if f.activeDialog == nil {
		return nil
	}
	ballot, complete := f.activeDialog.handleLine(line, f.options.ErrOut)
	if !complete {
		return nil
	}
	if _, err := f.sendVote(ctx, f.activeDialog, ballot); err != nil {
		return err
	}
	return f.closeDialog()
}

// handleInputEOF requeues the active dialog, which is then handled as unattended.
func (f *follower) handleInputEOF() error {
	f.input = terminalInput{}
	if f.activeDialog != nil {
		f.requests.pushFront(f.activeDialog)
	}
	return f.abortDialog("")
}

// sendVote reports whether the daemon accepted ballot as a denial.
func (f *follower) sendVote(ctx context.Context, d *dialog, ballot wire.Ballot) (denied bool, err error) {
	err = f.options.Vote(ctx, wire.VoteParams{SessionID: d.SessionID, RequestID: d.RequestID, Ballot: ballot})
	switch {
	case err == nil:
		denied = !d.isGrantedBy(ballot)
		f.result.Denied = f.result.Denied || denied
	case wire.HasCode(err, wire.CodePermissionNotFound), wire.HasCode(err, wire.CodePermissionForbidden):
		fmt.Fprintf(f.options.ErrOut, "[the vote was rejected] %s\n", termescape.EscapeLine(err.Error()))
	case ctx.Err() == nil:
		return false, err
	}
	return denied, nil
}
