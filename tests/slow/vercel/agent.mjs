// Usage: node agent.mjs URL chat|responses|messages QUESTION. Prints the city that the tool was asked about, and
// then the streamed answer.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [url, api, prompt] = process.argv.slice(2);
const create = api === "messages" ? createAnthropic : createOpenAI;
const getWeather = tool({
  description: "Get the current weather in a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => {
    console.log(city);
    return { temperature_celsius: 17, sky: "cloudy" };
  },
});
const result = streamText({
  model: create({ baseURL: `${url}/v1` })[api]("local"),
  tools: { get_weather: getWeather },
  stopWhen: stepCountIs(3),
  prompt,
});
for await (const part of result.fullStream) {
  if (part.type === "error") throw part.error;
}
console.log(await result.text);
