// Encrypts what the browser keeps for an API key. TweetNaCl does the work, because a page that comes over plain HTTP
// from another machine has no crypto.subtle.

// Each guess at a key costs this many rounds of SHA-512.
const ROUNDS = 10_000;
const { secretbox } = nacl;

export const newSalt = () => nacl.randomBytes(16);

// Gives a `label` that tells the key's values from those of other keys, and the functions that seal and open them.
export function sealFor(key, salt) {
  let digest = Uint8Array.of(...salt, ...new TextEncoder().encode(key));
  for (let round = 0; round < ROUNDS; round++) digest = nacl.hash(digest);
  const secret = digest.slice(0, secretbox.keyLength);
  return {
    label: btoa(String.fromCharCode(...digest.slice(-16))),
    seal(value) {
      const nonce = nacl.randomBytes(secretbox.nonceLength);
      return { nonce, box: secretbox(new TextEncoder().encode(JSON.stringify(value)), nonce, secret) };
    },
    open({ nonce, box }) {
      const bytes = secretbox.open(box, nonce, secret);
      if (!bytes) throw new Error("what it stored is damaged");
      return JSON.parse(new TextDecoder().decode(bytes));
    },
  };
}
