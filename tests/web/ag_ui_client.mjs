// A front end on the protocol's own client. It reads a step a line, and prints what it then shows.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const [url, key] = process.argv.slice(2);
const agent = new HttpAgent({ url, headers: { Authorization: `Bearer ${key}` } });

for await (const line of createInterface({ input: process.stdin })) {
  const { say, keep, stopAt, ...parameters } = JSON.parse(line);
  if (keep) agent.setMessages(agent.messages.slice(0, keep));
  if (say) agent.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
  const events = [];
  const onEvent = ({ event }) => {
    events.push(event);
    if (event.type === stopAt) agent.abortRun();
  };
  await agent.runAgent(parameters, { onEvent });
  const { messages, pendingInterrupts: interrupts } = agent;
  console.log(JSON.stringify({ events, messages, interrupts }));
}
