//! A repository's files at one commit, with their sizes and checksums.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::HubName;
use super::client::{Client, header, join};
use crate::folder::is_plain_relative;
use crate::{Error, Result};

const MAX_PAGES: usize = 200;
const MAX_PAGE_BYTES: u64 = 16 << 20;

/// Saved in the form that Python keeps under `trees/`, so that one reader serves both.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Listing {
    pub files: BTreeMap<String, Entry>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Entry {
    pub size: u64,
    blob_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    lfs_sha256: Option<String>,
}

impl Listing {
    pub fn fetch(client: &Client, commit: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Item {
            r#type: String,
            path: String,
            #[serde(default)]
            size: u64,
            #[serde(default)]
            oid: String,
            lfs: Option<Lfs>,
        }
        #[derive(Deserialize)]
        struct Lfs {
            oid: String,
        }

        let mut listing = Self::default();
        let mut url = client.api_url("tree", commit) + "?recursive=true";
        for _ in 0..MAX_PAGES {
            let (items, next): (Vec<Item>, _) = get_json(client, &url)?;
            listing.files.extend(items.into_iter().filter(|item| item.r#type == "file").map(|item| {
                (
                    item.path,
                    Entry { size: item.size, blob_id: item.oid, lfs_sha256: item.lfs.map(|lfs| lfs.oid) },
                )
            }));
            match next {
                Some(next) => url = next,
                None => return Ok(listing),
            }
        }
        Err(client.unsound(None, format!("its list of files is over the limit of {MAX_PAGES} pages")))
    }

    /// The names that are safe to make files of. No other is ever downloaded.
    pub fn names(&self) -> Vec<String> {
        self.files.keys().filter(|name| is_plain_relative(name)).cloned().collect()
    }
}

impl Entry {
    /// The checksum, which also names the file in the cache. `None` if it is not one.
    pub fn checksum(&self) -> Option<&str> {
        let (checksum, len) = self.lfs_sha256.as_ref().map_or((&self.blob_id, 40), |sha256| (sha256, 64));
        is_hex(checksum, len).then_some(checksum)
    }

    /// The hub writes asterisks for the checksums of a gated model's weights.
    pub fn is_withheld(&self) -> bool {
        self.lfs_sha256.as_ref().is_some_and(|sha256| sha256.starts_with('*'))
    }

    /// Whether the file at `path` has this checksum: SHA-256 for LFS, and Git's blob id otherwise.
    pub fn matches(&self, path: &Path) -> Result<bool> {
        let found = File::open(path).and_then(|file| match self.lfs_sha256 {
            Some(_) => hash(Sha256::new(), file),
            None => hash(Sha1::new_with_prefix(format!("blob {}\0", self.size)), file),
        });
        Ok(self.checksum() == Some(&found.map_err(Error::io("read", path))?))
    }
}

fn hash(mut hasher: impl Digest, mut file: File) -> io::Result<String> {
    let mut buffer = vec![0; 1 << 18];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
            count => hasher.update(&buffer[..count]),
        }
    }
}

pub(super) fn is_commit(text: &str) -> bool {
    is_hex(text, 40)
}

fn is_hex(text: &str, len: usize) -> bool {
    text.len() == len && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The commit that the revision stands for now.
pub(super) fn latest_commit(client: &Client, name: &HubName) -> Result<String> {
    #[derive(Deserialize)]
    struct Revision {
        sha: String,
    }
    let (Revision { sha }, _) = get_json(client, &client.api_url("revision", &name.revision))?;
    if is_commit(&sha) { Ok(sha) } else { Err(client.unsound(None, "the hub's answer names no commit")) }
}

/// A page of the API, and the URL of the next one.
fn get_json<T: DeserializeOwned>(client: &Client, url: &str) -> Result<(T, Option<String>)> {
    let (body, next) = client.retrying(|| {
        let mut response = client.try_get(url, None, 0)?;
        let next = header(&response, "link").and_then(next_link).map(|link| join(url, link));
        let body = response.body_mut().with_config().limit(MAX_PAGE_BYTES).read_to_vec();
        Ok((body.map_err(|cause| client.interrupted(None, cause))?, next))
    })?;
    let page = serde_json::from_slice(&body).map_err(|_| {
        client.unsound(None, "the answer is not the hub's JSON; it may be a login or error page")
    })?;
    Ok((page, next))
}

/// Reads `<URL>; rel="next"` out of a `Link` header.
fn next_link(links: &str) -> Option<&str> {
    links.split('<').filter_map(|link| link.split_once('>')).find_map(|(url, parameters)| {
        (parameters.contains("rel=\"next\"") || parameters.contains("rel=next")).then_some(url)
    })
}
