package bridge

import (
	"context"
	"os"
	"path/filepath"

	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/checkpoint"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/commands"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/push"
)

// startJob runs work that belongs to no session and outlives its request. A job
// counts as a turn, so that neither sleep nor a planned stop interrupts it.
func (b *Bridge) startJob(run func(context.Context)) error {
	if err := b.Activity.AdmitTurn(false); err != nil {
		return err
	}
	b.tasks.Go(func(ctx context.Context) {
		defer b.Activity.EndTurn()
		run(ctx)
	})
	return nil
}

func (b *Bridge) newCommandRunner() *commands.Runner {
	return commands.NewRunner(commands.Config{
		Dir: b.Dir(), Env: b.options.Workspace.Env, RecordDir: filepath.Join(b.options.StateDir, "commands"),
		StartJob: b.startJob, Log: b.options.Logger,
		// As a prompt does, a command runs after a failed setup.
		WaitForSetup: func(ctx context.Context) { _, _ = b.Setup.Wait(ctx) },
		ComputeTree:  func(ctx context.Context) (string, error) { return b.Pushes.ComputeTree(ctx) },
	})
}

func (b *Bridge) newPusher() *push.Pusher {
	hostname, _ := os.Hostname() // A pod has the name of its workspace. Without a name, a push must specify its branch.
	return push.NewPusher(push.Config{
		Dir: b.Dir(), Env: b.options.Workspace.Env, ClonedRef: b.options.ClonedRef, DefaultBranch: "qwen/" + hostname,
		StartJob: b.startJob, Publish: b.publishPush,
		RunExclusive: func(ctx context.Context, record func() error) error {
			return b.Checkpoints.RunExclusive(ctx, func(*checkpoint.WorkTree) error { return record() })
		},
		WaitUntilReady: func(ctx context.Context) error {
			_, err := b.Setup.Wait(ctx)
			if waitForNetwork := b.options.Setup.WaitForNetwork; err == nil && waitForNetwork != nil {
				err = waitForNetwork(ctx)
			}
			return err
		},
	})
}
