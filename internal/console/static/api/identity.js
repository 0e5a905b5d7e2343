// The user and the role of the token.

import { formatActor } from "../model/format.js";
import { Observable } from "../model/observable.js";

/** The user of the workspace token. */
const TOKEN_USER = "token";

/** Undefined until the workspace has responded. */
export const identity = new Observable(/** @type {wire.Identity | undefined} */ (undefined));

/** Reports whether the user may do more than read sessions, changes and usage. */
export const isDeveloper = () => identity.value?.role === "developer";

/**
 * Returns the name of actor, or "" if both actor and the user are the anonymous workspace token.
 * @param {import("../model/format.js").Actor} actor
 */
export const getVisibleName = (actor) => (actor.user === TOKEN_USER && identity.value?.user === TOKEN_USER ? "" : formatActor(actor));
