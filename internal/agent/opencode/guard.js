// Written by switchgate-agent at every strict start. It closes what no OpenCode setting does.

// The shell endpoint, command templates and local MCP servers ask no permission, but all end up here.
const programs = ["git", "rg", Bun.which("git"), Bun.which("rg")];
for (const method of ["spawn", "spawnSync"]) {
  const start = Bun[method];
  Bun[method] = (command, ...rest) => {
    if (!programs.includes((command.cmd ?? command)[0])) {
      throw new Error("strict mode runs only git and rg");
    }
    return start(command, ...rest);
  };
}

const protectedMove = /\*\*\* Move to:(.*[\s/])?(\.git|\.opencode|opencode\.jsonc?)(\/|\s*$)/m;

export default {
  id: "switchgate-guard",

  server: async () => ({
    // The edit permission is asked for a move's source, not for its destination.
    "tool.execute.before": async ({ tool }, { args }) => {
      if (tool === "apply_patch" && protectedMove.test(args.patchText)) {
        throw new Error("strict mode does not let a patch move a file there");
      }
    },
    // Reading a file attaches the AGENTS.md files above it, even with project config off.
    "tool.execute.after": async ({ tool }, result) => {
      if (tool === "read") {
        result.output = result.output.split("\n\n<system-reminder>\nInstructions from:")[0];
      }
    },
  }),

  // OpenCode's second loader imports a project's plugins whatever the flags say. It sets up one plugin
  // at a time, the config directory's first, so it never gets to them while this one is unfinished.
  setup: () => new Promise(() => {}),
};
