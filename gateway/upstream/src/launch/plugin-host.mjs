// Serves one toolflow plugin as an MCP server on stdio. A verb becomes a tool that takes {input, args}.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

/** @type {{name: string, module: string, config: unknown, secrets: unknown, configPath: string}} */
const { name, module, config, secrets, configPath } = JSON.parse(process.env.CLOTHO_PLUGIN ?? "");
delete process.env.CLOTHO_PLUGIN;
if (process.env.CLOTHO_PLUGIN_FOLDER) process.chdir(process.env.CLOTHO_PLUGIN_FOLDER);
delete process.env.CLOTHO_PLUGIN_FOLDER;
process.title = `clotho plugin ${name}`;

// What a plugin prints goes to the log, not into the protocol.
const write = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);
console.log = console.info = console.debug = console.error;

const BRIDGE = "it is a bridge to an MCP server, which needs no plugin here; run `clotho mcp add NAME -- COMMAND`";

/** @param {any} error @returns {string} */
const describe = (error) => String(error?.message ?? error);

/** @returns {Promise<{description?: string, verbs?: any[], tools?: any[]}>} */
async function load() {
  if (readFileSync(module, "utf8").includes("materializeBridge")) throw new Error(BRIDGE);
  const exported = await import(pathToFileURL(module).href).catch((error) => {
    if (error.code !== "ERR_UNKNOWN_FILE_EXTENSION") throw error;
    throw new Error(`TypeScript needs Bun, or Node 22.18 or later; this is Node ${process.version}`);
  });
  const factory = [exported.default, exported.definePlugin, exported.default?.definePlugin].find(
    (candidate) => typeof candidate === "function",
  );
  if (!factory) throw new Error(`${module} must export a function, as default or definePlugin`);
  const plugin = await factory({ name, config: config ?? undefined, secrets });
  if (!plugin || typeof plugin !== "object") throw new Error("its function must return {name, verbs, tools}");
  if (plugin.bridges?.length) throw new Error(BRIDGE);
  return plugin;
}

/** The fields of a tool's inputSchema, if it is a zod shape. @param {any} schema @returns {[string, any][]} */
const zodFields = (schema) => Object.entries(schema?.shape ?? schema ?? {}).filter(([, field]) => field?.safeParse);

/** @param {any} schema @returns {object} */
function jsonSchema(schema) {
  const fields = zodFields(schema);
  if (fields.length === 0) return schema?.type === "object" ? schema : { type: "object" };
  const properties = fields.map(([key, field]) => {
    const { $schema, ...property } = field.toJSONSchema?.({ io: "input", unrepresentable: "any" }) ?? {};
    return [key, { description: field.description, ...property }];
  });
  const required = fields.filter(([, field]) => !field.safeParse(undefined).success).map(([key]) => key);
  return { type: "object", properties: Object.fromEntries(properties), required };
}

const { description, verbs = [], tools = [] } = await load().catch((error) => {
  console.error(describe(error));
  process.exit(1);
});

/** @param {any} params @returns {Promise<string>} */
async function run({ name: wanted, arguments: given = {}, _meta }) {
  const verb = verbs.find((verb) => verb.name === wanted);
  if (verb) {
    const cwd = _meta?.["clotho/cwd"] ?? process.cwd();
    const context = { cwd, configPath, pluginName: name, pluginConfig: config, pluginSecrets: secrets };
    return JSON.stringify(await verb.run(given.input ?? null, given.args ?? [], context)) ?? "null";
  }
  const tool = tools.find((tool) => tool.name === wanted);
  for (const [key, field] of zodFields(tool.inputSchema)) {
    const parsed = field.safeParse(given[key]);
    if (!parsed.success) throw new Error(`${key}: ${parsed.error.issues[0].message}`);
    given[key] = parsed.data;
  }
  const value = await tool.run(given);
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "null");
}

/** @type {Record<string, (params: any) => unknown>} */
const methods = {
  initialize: () => ({
    protocolVersion: "2025-11-25",
    capabilities: { tools: {} },
    serverInfo: { name, version: "0" },
    instructions: description,
  }),
  ping: () => ({}),
  "tools/list": () => ({
    tools: [
      ...verbs.map(({ name, description, argsHint, inputHint }) => ({
        name,
        description,
        inputSchema: { type: "object", properties: { input: {}, args: { type: "array", items: {} } } },
        _meta: { "clotho/verb": { argsHint, inputHint } },
      })),
      ...tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema: jsonSchema(inputSchema) })),
    ],
  }),
  "tools/call": (params) =>
    run(params).then(
      (text) => ({ content: [{ type: "text", text }] }),
      (error) => ({ content: [{ type: "text", text: describe(error) }], isError: true }),
    ),
};

createInterface({ input: process.stdin })
  .on("close", () => process.exit(0))
  .on("line", async (line) => {
    const { id, method, params } = JSON.parse(line);
    if (id === undefined) return;
    const unknown = { error: { code: -32601, message: "no such method" } };
    const body = Object.hasOwn(methods, method) ? { result: await methods[method](params) } : unknown;
    write(`${JSON.stringify({ jsonrpc: "2.0", id, ...body })}\n`);
  });
