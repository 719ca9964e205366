use sha2::{Digest, Sha256};

/// 32 hex digits that stand for `parts`, the same in every process and release.
pub(crate) fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        // The length keeps ("ab", "c") apart from ("a", "bc").
        hasher.update((part.as_ref().len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex(&hasher.finalize()[..16])
}

/// The first `digits` hex digits of the SHA-256 digest of `bytes`, which has 64.
pub fn short_digest(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    let mut digest = hex(&Sha256::digest(bytes));
    digest.truncate(digits);
    digest
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
