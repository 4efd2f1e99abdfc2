// What the server answers, and what the page keeps in its address.

export interface Model {
  name: string;
  fingerprint: string;
  context: number;
  vocab: number;
  layers: number;
  recurrent_layers: number[];
  heads: number;
  hidden: number;
  chat: boolean;
  example_corpus: string;
  sliders: Slider[];
  fields: Field[];
  defaults: Fields;
  presets: Record<string, Fields>;
  show_runs: boolean;
  /** The names of all that write text. */
  models: string[];
  index: boolean;
  adapters: string[];
  vectors: string[];
}

export interface Field {
  name: string;
  kind: "bool" | "integer" | "number" | "text" | "keyword" | "texts" | "token_ids" | "json";
  words: string[];
  group: string;
  help: string;
}

export interface Slider {
  name: string;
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
  survivors: Candidate[];
  draw: number | null;
}

export interface Message {
  role: string;
  content: string;
  reasoning_content?: string;
  tool_calls?: { id: string; type: string; function: { name: string; arguments: string } }[];
  tool_call_id?: string;
}

export interface Ending {
  stop_cause?: string;
  closed_early?: boolean;
  labels?: Record<string, number>;
  confidence?: { fields?: Record<string, unknown> };
}

export interface Chunk {
  choices: {
    index: number;
    text?: string;
    delta?: {
      content?: string;
      reasoning_content?: string;
      tool_calls?: { index: number; id?: string; function: { name?: string; arguments?: string } }[];
    };
    pellucid?: Ending & { trace?: Step[] };
  }[];
  pellucid?: { warnings: { code: string; message: string }[]; prompt_token_ids?: number[] };
}

export interface Part {
  message: number;
  start: number;
  end: number;
  text: string;
  effect: number | null;
}

export interface Why {
  reply: string;
  span: string;
  logprob: number;
  parts: Part[];
  without: { parts: number[]; reply: string } | null;
  threshold: number;
  from_memory: boolean;
}

export interface Patch {
  tokens: Token[];
  corrupt_tokens: Token[];
  layers: number[];
  clean: number;
  corrupt: number;
  restored: number[][];
}

/** Some characters of a document. */
export interface Extract {
  document: string;
  start: number;
  end: number;
  lines?: number[];
  page?: number;
}

export interface Passage extends Extract {
  text: string;
  score: number;
  heading?: string;
}

export interface Sourced {
  answer: string | null;
  citations: Extract[];
  support: number;
  weak: boolean;
  relevance: number;
  passages: Passage[];
}

export interface RunList {
  data: { id: string; created: string; prompt: string; text: string; calls: string[]; traced: boolean }[];
  has_more: boolean;
}

export type Fields = Record<string, unknown>;

/** One request to the server. Without a body it is a GET. */
export interface Call {
  route: string;
  body?: Fields;
}

/** `prompt` or `messages`, and each field that is set, as JSON text. */
export type Request = Record<string, string>;

/** All that it takes to make one branch again. */
export interface Plan {
  id: number;
  parent?: number;
  request: Request;
  /** Of the model that made it. */
  fingerprint: string;
  /** The reply's first tokens. */
  start?: number[];
  /** Which of the `n` choices it is. */
  choice?: number;
  /** The run that it was opened from. */
  stored?: { id: string; ids: number[]; text: string };
}
