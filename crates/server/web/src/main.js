// The explorer. It asks the engine for every number, and only lays them out.
//
// `core` holds the state and talks to the server, `parts` are what several views use, and each of `views` is
// one station on a token's way. A change of state redraws the view that is open, and nothing else.

/** @import { View } from "./views/view.js" */
import { get, key, messageOf, needsKey, Refusal } from "./core/api.js";
import { button, failure, h, note, replace } from "./core/dom.js";
import { follow, model, sequence, tokenize } from "./core/sequence.js";
import { addSliders, restore, state, watch } from "./core/state.js";
import { askForKey, share } from "./parts/dialogs.js";
import { applyTheme, mastheadTools, pipeline, promptBar } from "./parts/frame.js";
import { EmbeddingsView } from "./views/embeddings.js";
import { LoopView } from "./views/loop.js";
import { SamplerView } from "./views/sampler.js";
import { TokensView } from "./views/tokens.js";
import { TransformerView } from "./views/transformer.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));

async function describeModel() {
  for (let refusal = ""; ; key.forget()) {
    if (refusal || (needsKey && !key.get())) key.set(await askForKey(main, refusal));
    try {
      return await get("v1/inspect/model");
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 401)) throw error;
      refusal = error.message;
    }
  }
}

function start() {
  /** @type {Record<string, View>} */
  const views = {
    tokens: new TokensView(),
    embeddings: new EmbeddingsView(),
    transformer: new TransformerView(),
    sampler: new SamplerView(),
    loop: new LoopView(),
  };
  const [linkFault, stage] = [h("div"), h("div")];
  const promptFault = failure("");
  const retry = h("div", {}, promptFault, button("Try again", tokenize));
  document.querySelector(".masthead")?.append(...mastheadTools(() => share(views[state.view].call())));
  watch(() => {
    follow();
    retry.hidden = !sequence.error;
    promptFault.textContent = sequence.error;
    const view = views[state.view];
    if (stage.firstChild !== view) stage.replaceChildren(view);
    document.title = `${view.heading} · pellucid`;
    view.update();
  });
  replace(main, linkFault, promptBar(), retry, pipeline(views), stage);

  const readAddress = () => {
    const unread = restore().join(", ");
    replace(linkFault, unread && failure(`this link is damaged, so defaults stand in for: ${unread}`));
  };
  addEventListener("popstate", readAddress);
  readAddress();
}

applyTheme();
replace(main, note("Connecting…"));
try {
  Object.assign(model, await describeModel());
  addSliders(model.sliders);
  start();
} catch (error) {
  replace(
    main,
    failure(messageOf(error)),
    button("Try again", () => location.reload()),
  );
}
