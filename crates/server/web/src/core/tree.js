// The branches: what the user can do to their plans, and the replies that follow from those.

/** @import { State } from "./state.js" */
/** @import { Plan, Request } from "./types.js" */
import { Branch, idsOf } from "./branch.js";
import { model, servedWith } from "./model.js";
import { tries } from "./question.js";
import { isSame, withoutIds } from "./request.js";
import { change, NO_SELECTION, notify, state } from "./state.js";

/** A browser opens few connections to one host, and the branch in view needs some. */
const RUNNING_OUT_OF_VIEW = 2;

/** @type {Map<number, Branch>} by id, parents first */
let branches = new Map();

export const allBranches = () => [...branches.values()];

export const currentBranch = () => branches.get(state.branch);

export const rivalBranch = () => (state.rival === state.branch ? undefined : branches.get(state.rival));

/**
 * Whether two plans give the same reply.
 * @param {Omit<Plan, "id">} one
 * @param {Omit<Plan, "id">} other
 */
const isSameReply = (one, other) =>
  one.fingerprint === other.fingerprint &&
  (one.choice ?? 0) === (other.choice ?? 0) &&
  String(one.start ?? "") === String(other.start ?? "") &&
  isSame(one.request, other.request);

let framePending = false;

/** However fast steps come, the page is drawn once a frame. */
function notifyNextFrame() {
  if (framePending) return;
  framePending = true;
  requestAnimationFrame(() => {
    framePending = false;
    notify();
  });
}

/** Brings the replies into line with the plans. */
export function followPlans() {
  const before = branches;
  branches = new Map();
  for (const plan of state.branches) {
    const known = before.get(plan.id);
    const isGood = known && (known.plan === plan || isSameReply(known.plan, plan));
    const branch = isGood && (!known.error || known.tried === tries.count) ? known : new Branch(plan);
    Object.assign(branch, { plan, parent: branches.get(plan.parent ?? -1) });
    branch.inherit();
    branches.set(plan.id, branch);
  }
  for (const [id, branch] of before) if (branches.get(id) !== branch) branch.cancel();
  let running = allBranches().filter(({ phase }) => phase === "running").length;
  for (const branch of allBranches().filter(({ phase }) => phase === "waiting")) {
    const isInView = [state.branch, state.rival].includes(branch.plan.id);
    if (isInView || running++ < RUNNING_OUT_OF_VIEW) branch.run(notifyNextFrame);
  }
}

/**
 * Adds branches, but for those that are there already, and shows the first.
 * @param {Omit<Plan, "id">[]} plans
 * @param {Partial<State>} changes
 */
export function grow(plans, changes) {
  let all = state.branches;
  const ids = plans.map((plan) => {
    const known = all.find(
      (other) => isSameReply(other, plan) && (!plan.stored || other.stored?.id === plan.stored.id),
    );
    if (!known) all = [...all, { ...plan, id: all.reduce((most, { id }) => Math.max(most, id), 0) + 1 }];
    return (known ?? all[all.length - 1]).id;
  });
  if (branches.get(ids[0])?.error) tries.count++;
  change({ branches: all, branch: ids[0], ...changes });
  followPlans();
}

/**
 * Makes a branch of a request, under the one in view.
 * @param {Request} request
 * @param {Partial<State>} changes
 * @param {number[]} [start] the reply's first tokens
 */
export function generate(
  request = state.request,
  changes = { view: "loop", ...NO_SELECTION },
  start = undefined,
) {
  const parent = currentBranch()?.plan.id;
  grow([{ parent, request, fingerprint: model.fingerprint, start }], { request, ...changes });
}

/**
 * Adds a branch that takes `token` at step `at` of the one in view. It has that branch's settings, not the editor's.
 * @param {number} at
 * @param {number} token
 */
export function take(at, token) {
  let parent = currentBranch();
  if (!parent) return;
  const { request, fingerprint, choice } = parent.plan;
  const start = [...idsOf(parent.steps.slice(0, at)), token];
  // A step up to a branch's own pick belongs to an ancestor.
  while (parent.parent && parent.isHeir && at <= parent.pick) parent = parent.parent;
  grow([{ parent: parent.plan.id, request, fingerprint, choice, start }], {});
}

/**
 * A branch's model and request, for the editor. Of a model that is not served, it is what the one in view can use.
 * @param {Omit<Plan, "id">} plan
 */
export function editable({ request, fingerprint }) {
  const isServed = servedWith(fingerprint) !== undefined;
  const usable = isServed ? request : withoutIds(request);
  return {
    fingerprint: isServed ? fingerprint : state.fingerprint,
    request: isSame(usable, state.request) ? state.request : usable,
  };
}

/**
 * Shows a branch, and puts its request in the editor.
 * @param {Plan} plan
 */
export const choose = (plan) =>
  change({ branch: plan.id, ...editable(plan), rival: state.rival === plan.id ? state.branch : state.rival });

/**
 * Its children move up to its parent.
 * @param {Plan} plan
 */
export function remove({ id, parent }) {
  const rest = state.branches
    .filter((other) => other.id !== id)
    .map((other) => (other.parent === id ? { ...other, parent } : other));
  const heir = state.branch === id ? (rest.find((other) => other.id === parent) ?? rest.at(-1)) : undefined;
  const moved = state.branch === id && { branch: heir?.id ?? -1, ...(heir && editable(heir)) };
  change({ branches: rest, rival: state.rival === id ? -1 : state.rival, ...moved });
}
