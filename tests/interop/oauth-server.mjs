#!/usr/bin/env node
// A real OAuth issuer (oidc-provider) and an MCP server that accepts only its tokens.
// Usage: oauth-server.mjs [--port 4000] [--ttl SECONDS] [--auto] [--jwt-for RESOURCE]
// MCP is on PORT and the issuer on PORT + 1, both on loopback. State is in memory.
// --auto skips login and consent. Without it, the form takes any name and password.
// --jwt-for also issues tokens for that resource, as JWTs.
import { createServer } from 'node:http';
import { parseArgs } from 'node:util';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer, OAuthError, requireBearerAuth } from '@modelcontextprotocol/server';
import Provider, { errors } from 'oidc-provider';

const { values: flags } = parseArgs({
  options: {
    port: { type: 'string', default: '4000' },
    ttl: { type: 'string', default: '60' },
    auto: { type: 'boolean' },
    'jwt-for': { type: 'string' },
  },
});
const port = Number(flags.port);
const resource = `http://127.0.0.1:${port}/mcp`;
const resourceMetadataUrl = `http://127.0.0.1:${port}/.well-known/oauth-protected-resource/mcp`;
const issuer = `http://127.0.0.1:${port + 1}`;
const scope = 'tools';

const provider = new Provider(issuer, {
  scopes: ['openid', 'offline_access', scope],
  ttl: { AccessToken: Number(flags.ttl) },
  pkce: { required: () => true },
  issueRefreshToken: (_, client) => client.grantTypeAllowed('refresh_token'),
  rotateRefreshToken: true,
  expiresWithSession: () => false,
  features: {
    registration: { enabled: true },
    deviceFlow: { enabled: true },
    revocation: { enabled: true },
    devInteractions: { enabled: !flags.auto },
    resourceIndicators: {
      getResourceServerInfo(_, requested) {
        if (requested === flags['jwt-for']) return { scope, audience: requested, accessTokenFormat: 'jwt' };
        if (requested !== resource) throw new errors.InvalidTarget();
        return { scope, audience: resource };
      },
    },
  },
});

// One line per token request, so that a test can count refreshes and reuses.
provider.on('grant.success', (ctx) => console.log('token', ctx.oidc.params.grant_type, 'ok'));
provider.on('grant.error', (ctx, error) =>
  console.log('token', ctx.oidc?.params?.grant_type, error.error, error.error_detail ?? ''));

provider.use(async (ctx, next) => {
  if (!flags.auto || !ctx.path.startsWith('/interaction/')) return next();
  const { params } = await provider.interactionDetails(ctx.req, ctx.res);
  const grant = new provider.Grant({ accountId: 'tester', clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? '');
  grant.addResourceScope(resource, scope);
  if (flags['jwt-for']) grant.addResourceScope(flags['jwt-for'], scope);
  const result = { login: { accountId: 'tester' }, consent: { grantId: await grant.save() } };
  ctx.redirect(await provider.interactionResult(ctx.req, ctx.res, result));
});

// A request to /expire ends every access token that has been used so far.
const used = new Set();
let expired = new Set();

/** @param {string} token */
async function verifyAccessToken(token) {
  used.add(token);
  const found = expired.has(token) ? undefined : await provider.AccessToken.find(token);
  if (found?.aud !== resource) throw new OAuthError('invalid_token', 'unknown, expired or not for this server');
  const { clientId, scopes, exp, accountId } = found;
  return { token, clientId, scopes: [...scopes], expiresAt: exp, extra: { accountId } };
}
const gate = requireBearerAuth({ verifier: { verifyAccessToken }, requiredScopes: [scope], resourceMetadataUrl });

const mcp = createMcpHandler(({ authInfo }) => {
  const server = new McpServer({ name: 'protected', version: '1' });
  server.registerTool('whoami', { description: 'Names the logged-in user.' }, () => ({
    content: [{ type: 'text', text: authInfo.extra.accountId }],
  }));
  return server;
});

/** @param {Request} request */
async function route(request) {
  const { pathname } = new URL(request.url);
  if (pathname === new URL(resourceMetadataUrl).pathname) {
    return Response.json({ resource, authorization_servers: [issuer], scopes_supported: [scope] });
  }
  if (pathname === '/expire') expired = new Set(used);
  if (pathname !== '/mcp') return new Response(null, { status: 404 });
  const authInfo = await gate(request);
  return authInfo instanceof Response ? authInfo : mcp.fetch(request, { authInfo });
}

provider.listen(port + 1, '127.0.0.1', () =>
  createServer(toNodeHandler({ fetch: route })).listen(port, '127.0.0.1', () => console.log('ready', resource)));
