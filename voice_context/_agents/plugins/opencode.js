// Tells voice-context what opencode is doing, in the shape of Claude Code's hook events.
import { execFile } from "node:child_process"

const SETUP = {}
const NAME = "voice-context"
const TOOLS = { bash: "Bash", write: "Write", edit: "Edit", question: "AskUserQuestion" }

function run(event) {
  return new Promise((resolve) => {
    const [program, ...args] = SETUP.hook
    const child = execFile(program, args, { timeout: 15_000 }, (_, output) => resolve(output))
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify(event))
  })
    .then((output) => JSON.parse(output).hookSpecificOutput.additionalContext ?? "")
    .catch(() => "") // A fault of ours never stops the agent. `voice-context doctor` reports it.
}

function toolCall(tool, args = {}) {
  const name = TOOLS[tool] ?? tool.replace(`${NAME}_`, `mcp__${NAME}__`)
  const { command, filePath, filepath, patchText } = args
  if (tool === "bash") return { tool_name: name, tool_input: { command, workdir: args.workdir } }
  const more = patchText ? { command: patchText } : { file_path: filePath ?? filepath }
  return { tool_name: name, tool_input: { ...args, ...more } }
}

export const VoiceContext = async ({ directory }) => {
  const sessions = new Map()
  const parents = new Map() // A subagent's tools and approvals count as its parent's.
  const top = (id) => (parents.has(id) ? top(parents.get(id)) : id)
  let queue = Promise.resolve() // opencode does not wait for `event`, and order matters.
  const send = (id, hook_event_name, fields) =>
    (queue = queue.then(() => run({ hook_event_name, session_id: top(id), cwd: directory, ...fields })))

  function endTurn(id, name, fields) {
    const session = sessions.get(id)
    if (!session?.busy) return
    session.busy = false
    return send(id, name, fields)
  }

  return {
    async config(config) {
      if (SETUP.mcp.length) (config.mcp ??= {})[NAME] ??= { type: "local", command: SETUP.mcp }
      // It asks only where the user told it to. What they deny stays denied.
      const rules = config.permission
      if (!rules || typeof rules !== "object") return
      const bash = typeof rules.bash === "string" ? { "*": rules.bash } : { ...rules.bash }
      if ((bash["*"] ?? rules["*"]) === "ask") {
        const ours = Object.fromEntries(SETUP.commands.map((prefix) => [`${prefix} *`, "allow"]))
        rules.bash = { "*": "ask", ...ours, ...bash } // The last rule that matches wins.
      }
      if (rules["*"] === "ask" && !rules[`${NAME}_*`])
        for (const tool of SETUP.tools) rules[`${NAME}_${tool}`] ??= "allow"
    },

    async "chat.message"({ sessionID: id }, { message, parts }) {
      if (parents.has(id)) return
      if (!sessions.has(id))
        sessions.set(id, { briefing: await send(id, "SessionStart", { source: "startup" }) })
      Object.assign(sessions.get(id), { busy: true, reply: "", refused: false })
      const prompt = parts.filter((p) => p.type === "text" && !p.synthetic).map((p) => p.text).join("\n")
      const text = await send(id, "UserPromptSubmit", { prompt })
      // As part of the message, so that the model still has it in later turns.
      const ids = { id: `${parts.at(-1)?.id ?? "prt_"}vc`, sessionID: id, messageID: message.id }
      if (text) parts.push({ ...ids, type: "text", text, synthetic: true })
    },

    async "experimental.chat.system.transform"({ sessionID: id }, { system }) {
      if (sessions.get(id)?.briefing) system.push(sessions.get(id).briefing)
    },

    async "experimental.text.complete"({ sessionID: id }, { text }) {
      if (sessions.has(id)) sessions.get(id).reply = text
    },

    async "tool.execute.after"({ sessionID: id, tool, args }, result) {
      if (sessions.has(id)) sessions.get(id).refused = false
      const { exit: exit_code, answers } = result?.metadata ?? {}
      const tool_response = { stdout: result?.output, content: result?.content, exit_code, answers, isError: result?.isError }
      const agent_id = parents.has(id) ? id : undefined
      const text = await send(id, "PostToolUse", { ...toolCall(tool, args), tool_response, agent_id })
      // What was said aloud meanwhile. An MCP tool's result has `content`.
      if (text && Array.isArray(result?.content)) result.content.push({ type: "text", text })
      else if (text && result) result.output = `${result.output ?? ""}\n\n${text}`
    },

    async event({ event: { type, properties: data } }) {
      const id = data?.sessionID ?? data?.info?.id
      const session = sessions.get(id)
      if (type === "session.created" && data.info.parentID) parents.set(id, data.info.parentID)
      if (type === "permission.asked") await send(id, "PermissionRequest", toolCall(data.permission, data.metadata))
      if (type === "question.asked") await send(id, "PermissionRequest", toolCall("question", { questions: data.questions }))
      if (!session) return
      if (type === "question.rejected" || (type === "permission.replied" && data.reply === "reject"))
        session.refused = true
      if (type === "session.error" && data.error?.name === "MessageAbortedError") await endTurn(id, "Interrupt")
      // After an overflow it compacts and goes on.
      else if (type === "session.error" && data.error?.name !== "ContextOverflowError")
        await endTurn(id, "StopFailure", { error: data.error?.data?.message ?? data.error?.name })
      if (type === "session.idle")
        await endTurn(id, session.refused ? "Interrupt" : "Stop", { last_assistant_message: session.reply })
      if (type === "session.compacted") session.briefing = await send(id, "SessionStart", { source: "compact" })
      if (type === "session.deleted" && sessions.delete(id)) await send(id, "SessionEnd")
    },

    async dispose() {
      for (const id of sessions.keys()) send(id, "SessionEnd")
      await queue
    },
  }
}
