#!/usr/bin/env node
// A real OAuth issuer (oidc-provider) and an MCP server that accepts only its tokens.
// Usage: oauth-server.mjs [--port 4000] [--ttl SECONDS] [--auto] [--jwt-for RESOURCE] [--dpop] [--client-key FILE]...
//                         [--interval SECONDS]
// MCP is on PORT and the issuer on PORT + 1, both on loopback. State is in memory.
// --auto skips login and consent. Without it, the form takes any name and password.
// --jwt-for also issues tokens for that resource, as JWTs.
// --dpop makes the server take only tokens that are bound to a key, and both require nonces.
// --client-key registers that key for the client `signer`, which uses private_key_jwt.
// --interval is the time between polls in the device flow. Without it the issuer names none, which means 5 s.
import { createPublicKey, hash, randomBytes, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { parseArgs } from 'node:util';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer, OAuthError, requireBearerAuth } from '@modelcontextprotocol/server';
import { calculateJwkThumbprint, EmbeddedJWK, jwtVerify } from 'jose';
import Provider, { errors } from 'oidc-provider';

const { values: flags } = parseArgs({
  options: {
    port: { type: 'string', default: '4000' },
    ttl: { type: 'string', default: '60' },
    auto: { type: 'boolean' },
    'jwt-for': { type: 'string' },
    dpop: { type: 'boolean' },
    interval: { type: 'string' },
    'client-key': { type: 'string', multiple: true, default: [] },
  },
});
const port = Number(flags.port);
const resource = `http://127.0.0.1:${port}/mcp`;
const resourceMetadataUrl = `http://127.0.0.1:${port}/.well-known/oauth-protected-resource/mcp`;
const issuer = `http://127.0.0.1:${port + 1}`;
const scope = 'tools';

const keys = flags['client-key'].map((file) => createPublicKey(readFileSync(file)).export({ format: 'jwk' }));
const signer = {
  client_id: 'signer',
  application_type: 'native',
  token_endpoint_auth_method: 'private_key_jwt',
  jwks: { keys },
  redirect_uris: ['http://127.0.0.1/callback'],
  grant_types: ['authorization_code', 'refresh_token', 'client_credentials', 'urn:ietf:params:oauth:grant-type:device_code'],
};

const provider = new Provider(issuer, {
  clients: keys.length ? [signer] : [],
  enabledJWA: { clientAuthSigningAlgValues: ['RS256', 'RS512', 'PS256', 'ES256', 'ES384', 'ES512', 'EdDSA'] },
  scopes: ['openid', 'offline_access', scope],
  ttl: { AccessToken: Number(flags.ttl) },
  pkce: { required: () => true },
  issueRefreshToken: (_, client) => client.grantTypeAllowed('refresh_token'),
  rotateRefreshToken: true,
  expiresWithSession: () => false,
  features: {
    registration: { enabled: true },
    clientCredentials: { enabled: true },
    deviceFlow: { enabled: true },
    dPoP: { enabled: true, nonceSecret: randomBytes(32), requireNonce: () => Boolean(flags.dpop) },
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

provider.on('grant.revoked', () => console.log('grant revoked'));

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

provider.use(async (ctx, next) => {
  await next();
  if (flags.interval && ctx.body?.device_code) ctx.body.interval = Number(flags.interval);
});

// A request to /expire ends every access token that has been used so far.
const used = new Set();
let expired = new Set();

/** @param {string} token */
const findToken = async (token) => (await provider.AccessToken.find(token)) ?? provider.ClientCredentials.find(token);

/** @param {string} token */
async function verifyAccessToken(token) {
  used.add(token);
  const found = expired.has(token) ? undefined : await findToken(token);
  if (found?.aud !== resource) throw new OAuthError('invalid_token', 'unknown, expired or not for this server');
  const { clientId, scopes, exp, accountId, jkt } = found;
  return { token, clientId, scopes: [...scopes], expiresAt: exp, extra: { accountId: accountId ?? clientId, jkt } };
}
const gate = requireBearerAuth({ verifier: { verifyAccessToken }, requiredScopes: [scope], resourceMetadataUrl });

// The SDK has no check for DPoP. A request to /expire also ends the nonce.
let nonce = randomUUID();
const proofIds = new Set();

/** @param {Request} request */
async function dpopGate(request) {
  const refuse = (/** @type {string} */ error) => {
    const challenge = `DPoP error="${error}", resource_metadata="${resourceMetadataUrl}"`;
    return new Response(null, { status: 401, headers: { 'www-authenticate': challenge, 'dpop-nonce': nonce } });
  };
  const [scheme, token] = request.headers.get('authorization')?.split(' ') ?? [];
  const authInfo = scheme === 'DPoP' && (await verifyAccessToken(token).catch(() => undefined));
  if (!authInfo) return refuse('invalid_token');

  const options = { typ: 'dpop+jwt', maxTokenAge: 60 };
  const proof = await jwtVerify(request.headers.get('dpop'), EmbeddedJWK, options).catch(() => undefined);
  if (!proof) return refuse('invalid_dpop_proof');
  const { payload, protectedHeader } = proof;
  const isForRequest = payload.htm === request.method && payload.htu === resource && !proofIds.has(payload.jti);
  const isForToken =
    payload.ath === hash('sha256', token, 'base64url') &&
    authInfo.extra.jkt === (await calculateJwkThumbprint(protectedHeader.jwk));
  proofIds.add(payload.jti);
  if (!isForRequest || !isForToken) return refuse('invalid_dpop_proof');
  return payload.nonce === nonce ? authInfo : refuse('use_dpop_nonce');
}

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
  if (pathname === '/expire') {
    expired = new Set(used);
    nonce = randomUUID();
  }
  if (pathname !== '/mcp') return new Response(null, { status: 404 });
  const authInfo = await (flags.dpop ? dpopGate : gate)(request);
  return authInfo instanceof Response ? authInfo : mcp.fetch(request, { authInfo });
}

provider.listen(port + 1, '127.0.0.1', () =>
  createServer(toNodeHandler({ fetch: route })).listen(port, '127.0.0.1', () => console.log('ready', resource)));
