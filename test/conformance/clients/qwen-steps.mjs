// Kinds of step for the Qwen SDK.
import assert from 'node:assert/strict';
import { runStep, transport } from './transcript.mjs';

/** @typedef {import('@qwen-code/sdk').DaemonClient} Client */
/** @typedef {{type: string, id?: number, data: any}} Event */

export const overREST = transport === 'rest';

/**
 * Runs a step whose result must have at least the given members.
 * @template T
 * @param {string} name
 * @param {() => Promise<T>} action
 * @param {object} members
 */
export const expectResult = (name, action, members) => runStep(name, action, (result) => assert.partialDeepStrictEqual(result, members));

/**
 * Runs a step that the daemon must reject. On /acp, the SDK puts the error's members under `data`.
 * @param {string} name
 * @param {() => Promise<unknown>} action
 * @param {number} status
 * @param {string} code
 */
export function expectRejection(name, action, status, code) {
  /** @param {any} error */
  function normalizeError({ status, body, message }) {
    const { error: _error, hint: _hint, httpStatus: _status, ...members } = (overREST ? body : body?.data) ?? { message };
    return { ...members, status, code: members.code ?? members.errorKind };
  }
  return expectResult(name, () => action().then((accepted) => ({ accepted }), normalizeError), { status, code });
}

/**
 * Runs a step that only REST supports. On /acp, the SDK itself must throw an error that matches sdkError.
 * @param {RegExp} sdkError
 * @param {string} name
 * @param {() => Promise<unknown>} action
 * @param {object} [members]
 */
export function runRESTOnlyStep(sdkError, name, action, members) {
  if (!overREST) return runStep(`${name} (unsupported by the SDK)`, () => assert.rejects(action, sdkError));
  return members ? expectResult(name, action, members) : runStep(name, action);
}

export const unmapped = /No ACP mapping/;
export const requires204 = /HTTP 200/;
