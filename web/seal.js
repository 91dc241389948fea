// This module encrypts what the browser stores for an API key. It uses TweetNaCl, because a page that comes over plain
// HTTP from another machine has no crypto.subtle.

/** @typedef {{nonce: Uint8Array, box: Uint8Array}} Sealed */

// The secret is derived with this many rounds of SHA-512, which makes each guess at an API key slow.
const ROUNDS = 10_000;
const { secretbox } = nacl;

export const newSalt = () => nacl.randomBytes(16);

/**
 * Returns the functions that encrypt and decrypt a key's values, and a `label` under which they are stored.
 * @param {string} key
 * @param {Uint8Array} salt
 */
export function sealFor(key, salt) {
  /** @type {Uint8Array} */
  let digest = Uint8Array.of(...salt, ...new TextEncoder().encode(key));
  for (let round = 0; round < ROUNDS; round++) digest = nacl.hash(digest);
  const secret = digest.slice(0, secretbox.keyLength);
  return {
    label: btoa(String.fromCharCode(...digest.slice(-16))),
    /**
     * @param {unknown} value
     * @returns {Sealed}
     */
    seal(value) {
      const nonce = nacl.randomBytes(secretbox.nonceLength);
      return { nonce, box: secretbox(new TextEncoder().encode(JSON.stringify(value)), nonce, secret) };
    },
    /**
     * @param {Sealed} sealed
     * @returns {unknown}
     */
    open({ nonce, box }) {
      const bytes = secretbox.open(box, nonce, secret);
      if (!bytes) throw new Error("what it stored is damaged");
      return JSON.parse(new TextDecoder().decode(bytes));
    },
  };
}
