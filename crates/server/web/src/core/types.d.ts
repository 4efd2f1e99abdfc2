// What the server answers, and what the page keeps in its address.

export interface Model {
  name: string;
  context: number;
  vocab: number;
  layers: number;
  recurrent_layers: number[];
  heads: number;
  hidden: number;
  chat: boolean;
  example_corpus: string;
  sliders: Slider[];
}

export interface Slider {
  name: keyof import("./state.js").State;
  help: string;
  default: number;
  range: { min: number; max: number; step: number };
}

export interface Token {
  id: number;
  text: string;
  bytes?: number[];
  special?: boolean;
  from_template?: boolean;
  merges?: { left: Token; right: Token; joined: Token }[];
}

export interface Tokenized {
  tokens: Token[];
  count: number;
  from_template: number;
  characters_per_token: number | null;
  context_share: number;
  cost_in: number | null;
  cost_out: number | null;
}

export interface Term {
  text: string;
  subtracted: boolean;
  tokens: Token[];
}

export interface Neighbors {
  neighbors: (Token & { similarity: number })[];
  terms: Term[];
}

export interface Embeddings {
  tokens: Token[];
  vectors: number[][];
  explained_variance?: number[];
}

export interface WordMap {
  words: Term[];
  vectors: number[][];
  explained_variance: number[];
}

export interface Attention {
  tokens: Token[];
  layers: number[];
  weights: number[][][];
}

export interface Lens {
  layers: { top: (Token & { probability: number })[] }[];
}

export interface Candidate extends Token {
  logit: number;
  model_probability: number;
  final_probability: number;
  removed_by: string | null;
}

export interface Step {
  token: Token;
  model: { entropy_bits: number; effective_choices: number };
  final: { entropy_bits: number; effective_choices: number; kept: number };
  stages: { name: string; kept: number; removed_mass: number; entropy_bits: number }[];
  candidates: Candidate[];
  draw: number | null;
}

export interface Chunk {
  choices: { pellucid?: { trace?: Step[]; stop_cause?: string; closed_early?: boolean } }[];
  pellucid?: { warnings: { code: string; message: string }[] };
}

export type Fields = Record<string, unknown>;

/** One request to the server. */
export interface Call {
  route: string;
  body: Fields;
}

/** How to make one branch again. The first has no parent; the others leave theirs at `at` with `token`. */
export interface Plan {
  fields: Fields;
  parent?: number;
  at?: number;
  token?: number;
}
