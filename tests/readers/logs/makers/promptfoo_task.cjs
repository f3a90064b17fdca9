// Writes the promptfoo output of the folder above, with a scripted model. See README.md there.

// promptfoo reports that its telemetry is off, too. Nothing here may leave the machine.
globalThis.fetch = () => Promise.reject(new Error("offline"));

const scripted = async (prompt) =>
  prompt.includes("4 plus 4")
    ? { error: "API error: 503 Service Unavailable" }
    : { output: "4", cost: 0.002, tokenUsage: { prompt: 12, completion: 1, total: 13 } };
scripted.label = "openai:chat:tiny-1b";
const chat = [{ role: "system", content: "Reply with the number alone." }, { role: "user", content: "{{question}}" }];

require("promptfoo").evaluate(
  {
    description: "Sums",
    prompts: ["Check it twice. {{question}}", JSON.stringify(chat)],
    providers: [scripted],
    defaultTest: { assert: [{ type: "equals", value: "{{expected}}" }] },
    tests: [2, 3, 4].map((n) => ({ vars: { question: `What is ${n} plus ${n}?`, expected: `${2 * n}` } })),
    outputPath: ["out/promptfoo.json"],
  },
  { cache: false, repeat: 2 },
).then(() => process.exit());
