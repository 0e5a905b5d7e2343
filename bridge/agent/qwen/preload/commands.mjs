import { ChildProcess } from "node:child_process";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";

/** How long a cancelled command's processes may handle SIGTERM. */
const KILL_DELAY_MS = 1000;
const OOM_SCORE_PATH = "/proc/self/oom_score_adj";

/** Corrects how Qwen Code starts, waits for and cancels child processes. */
export function superviseCommands() {
  deferExitEvents();
  if (process.platform !== "linux") return;

  /** @type {Set<number>} The running shell commands, each the leader of a session. */
  const shellPids = new Set();
  const prototype = /** @type {any} */ (ChildProcess.prototype);
  const spawn = prototype.spawn;
  prototype.spawn = function (/** @type {{detached?: boolean, envPairs?: string[]}} */ options) {
    const result = runWithHighestOomScore(() => spawn.call(this, options));
    if (this.pid && options.detached && options.envPairs?.includes("QWEN_CODE=1")) {
      shellPids.add(this.pid);
      this.once("close", () => shellPids.delete(this.pid));
    }
    return result;
  };

  // Qwen Code cancels a command by signalling its process group, which timeout(1) and job control leave.
  const kill = process.kill.bind(process);
  process.kill = (pid, signal) => {
    if (shellPids.has(-pid) && (signal === "SIGTERM" || signal === "SIGKILL")) terminateOtherGroups(-pid, signal, kill);
    return kill(pid, signal);
  };
}

/**
 * Node.js can emit a child's exit before it has read the child's output, and
 * Qwen Code 0.24 stops reading at the exit. This defers the exit and close
 * events until the event loop has polled the pipes again.
 */
function deferExitEvents() {
  const emit = ChildProcess.prototype.emit;
  /**
   * @param {string | symbol} event
   * @param {unknown[]} args
   */
  ChildProcess.prototype.emit = function (event, ...args) {
    const emitEvent = () => Reflect.apply(emit, this, [event, ...args]);
    if (event !== "exit" && event !== "close") return emitEvent();
    setImmediate(() => setImmediate(emitEvent));
    return this.listenerCount(event) > 0;
  };
}

/**
 * Makes the child that `spawn` starts the kernel's first choice when memory
 * runs out. The child inherits the score, since setting it afterwards would
 * miss the processes that the child has already forked.
 * @template T
 * @param {() => T} spawn
 */
function runWithHighestOomScore(spawn) {
  const ownScore = ignoreErrors(() => readFileSync(OOM_SCORE_PATH));
  if (!ownScore) return spawn();
  ignoreErrors(() => writeFileSync(OOM_SCORE_PATH, "1000"));
  try {
    return spawn();
  } finally {
    ignoreErrors(() => writeFileSync(OOM_SCORE_PATH, ownScore));
  }
}

/**
 * Sends `signal` to the processes of a command that are outside the group of
 * `leaderPid`, and later kills every process of the command that is left.
 * @param {number} leaderPid
 * @param {string} signal
 * @param {typeof process.kill} kill
 */
function terminateOtherGroups(leaderPid, signal, kill) {
  const sessions = new Set([leaderPid]);
  for (const { pid, group } of findProcesses(sessions)) {
    if (group !== leaderPid) ignoreErrors(() => kill(pid, signal));
  }
  setTimeout(() => {
    for (const { pid } of findProcesses(sessions)) ignoreErrors(() => kill(pid, "SIGKILL"));
  }, KILL_DELAY_MS).unref();
}

/**
 * Returns the processes in `sessions` and their descendants, whose sessions it
 * adds to the set. A daemon, which has left both its parent and its session, is
 * not included.
 * @param {Set<number>} sessions
 */
function findProcesses(sessions) {
  const table = readProcessTable();
  const byParent = Map.groupBy(table, ({ parent }) => parent);
  const bySession = Map.groupBy(table, ({ session }) => session);
  const found = [];
  // Iteration over a Set also visits the members that the loop adds.
  for (const session of sessions) {
    for (const entry of bySession.get(session) ?? []) {
      found.push(entry);
      for (const child of byParent.get(entry.pid) ?? []) sessions.add(child.session);
    }
  }
  return found;
}

function readProcessTable() {
  return readdirSync("/proc").flatMap((name) => {
    const stat = /^\d+$/.test(name) && ignoreErrors(() => readFileSync(`/proc/${name}/stat`, "latin1"));
    if (!stat) return [];
    // The command name before these fields may contain spaces and parentheses.
    const [, parent, group, session] = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 4).map(Number);
    return [{ pid: Number(name), parent, group, session }];
  });
}

/**
 * Returns undefined if `action` throws, as it does for a process that has exited or a restricted /proc.
 * @template T
 * @param {() => T} action
 */
function ignoreErrors(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}
