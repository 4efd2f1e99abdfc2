// The explorer. It asks the engine for every number, and only lays them out.
//
// `core` holds the state and talks to the server, `parts` are what several views use, and each of `views` is
// one station on a token's way. After every change of state and every answer, `draw` works out the page afresh.

/** @import { View } from "./views/view.js" */
import { followAddress } from "./core/address.js";
import { describeModels, interruptions, key, messageOf } from "./core/api.js";
import { button, failure, h, note, replace, showBound } from "./core/dom.js";
import { model } from "./core/model.js";
import { followPrompt, sequence } from "./core/sequence.js";
import { stacks, state, watch } from "./core/state.js";
import { followPlans } from "./core/tree.js";
import { share } from "./parts/dialogs.js";
import {
  applyTheme,
  mastheadTools,
  noticeBoard,
  pipeline,
  promptFault,
  undoByKeyboard,
} from "./parts/frame.js";
import { announceOtherModel, askForKey } from "./parts/gates.js";
import { promptBar } from "./parts/prompt.js";
import { EmbeddingsView } from "./views/embeddings.js";
import { LoopView } from "./views/loop.js";
import { SamplerView } from "./views/sampler.js";
import { SourcesView } from "./views/sources.js";
import { TokensView } from "./views/tokens.js";
import { TransformerView } from "./views/transformer.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** The views are made for one model's sizes. */
function layOut() {
  /** @type {Record<string, View>} */
  const stations = {
    tokens: new TokensView(),
    embeddings: new EmbeddingsView(),
    transformer: new TransformerView(),
    sampler: new SamplerView(),
    loop: new LoopView(),
  };
  /** @type {Record<string, View>} */
  const views = { ...stations, sources: new SourcesView() };
  const stage = h("div");
  replace(main, noticeBoard(), promptBar(), promptFault(), pipeline(stations), stage);
  return { views, stage, fingerprint: model.fingerprint };
}

function start() {
  let page = layOut();
  const draw = () => {
    if (page.fingerprint !== model.fingerprint) page = layOut();
    followPlans();
    followPrompt();
    const [view, { stage }] = [page.views[state.view], page];
    if (stage.firstChild !== view) stage.replaceChildren(view);
    stage.setAttribute("aria-busy", String(sequence.stale || sequence.branch?.phase === "running"));
    document.title = `${view.heading} · pellucid`;
    view.update();
    showBound();
  };
  document.querySelector(".masthead")?.append(...mastheadTools(() => share(page.views[state.view].call())));
  addEventListener("keydown", undoByKeyboard);
  watch(draw);
  draw();
}

applyTheme();
replace(main, note("Connecting…"));
Object.assign(interruptions, { needsKey: askForKey, hasOtherModel: announceOtherModel });
try {
  if (document.documentElement.dataset.needsKey === "true" && !key.get()) await askForKey("");
  await describeModels();
  await followAddress();
  stacks.undo = [];
  start();
} catch (error) {
  replace(
    main,
    failure(messageOf(error)),
    button("Try again", () => location.reload()),
  );
}
