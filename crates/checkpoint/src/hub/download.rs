//! Bringing a commit's files into the cache. A file gets its name only after its checksum is right.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::client::{Client, header};
use super::listing::Entry;
use super::{HubName, Listing, Plan, Progress, Repository, Want, create_parent, unavailable};
use crate::gguf::Parser;
use crate::{Error, Result};

/// A download is given up after this many broken connections in a row that got it no further.
const MAX_FRUITLESS_ATTEMPTS: usize = 2;

pub(super) struct Downloader<'a> {
    client: &'a Client<'a>,
    repository: &'a Repository,
    commit: &'a str,
    progress: &'a mut dyn FnMut(Progress<'_>),
    trusts_cache: bool,
}

/// How one connection ended. A refusal, or a fault of the disk, is an error instead.
enum Attempt {
    Complete,
    Broken(Error),
}

impl<'a> Downloader<'a> {
    pub fn new(
        client: &'a Client<'a>,
        repository: &'a Repository,
        commit: &'a str,
        progress: &'a mut dyn FnMut(Progress<'_>),
    ) -> Self {
        Self { client, repository, commit, progress, trusts_cache: true }
    }

    /// Checks the files that are already cached, too.
    pub fn distrusting(self) -> Self {
        Self { trusts_cache: false, ..self }
    }

    /// Fetches what is wanted of the model, and returns the path to open.
    pub fn fetch(mut self, name: &HubName, want: Want) -> Result<PathBuf> {
        let listing = self.listing()?;
        let plan = Plan::new(self.repository, self.commit, &listing.names(), name, want)?;
        let entry = |file: &str| {
            listing.files.get(file).ok_or_else(|| {
                unavailable(
                    format!("{} lacks {file}, a part of its weights", name.repository),
                    "use another copy",
                )
            })
        };
        if plan.is_headers_only() {
            for file in plan.files() {
                self.gguf_header(file, entry(file)?)?;
            }
            return Ok(plan.entry());
        }
        let mut fetch_all = |files: &[String]| {
            let entries: Vec<&Entry> = files.iter().map(|file| entry(file)).collect::<Result<_>>()?;
            files.iter().zip(entries).try_for_each(|(file, entry)| self.file(file, entry))
        };
        fetch_all(plan.files())?;
        fetch_all(&plan.shards()?)?;
        Ok(plan.entry())
    }

    fn listing(&self) -> Result<Listing> {
        let is_whole = |listing: &Listing| listing.files.values().all(|entry| entry.checksum().is_some());
        if let Some(saved) =
            self.repository.listing(self.commit).filter(|saved| self.trusts_cache && is_whole(saved))
        {
            return Ok(saved);
        }
        let listing = Listing::fetch(self.client, self.commit)?;
        self.repository.save_listing(self.commit, &listing)?;
        Ok(listing)
    }

    fn file(&mut self, file: &str, entry: &Entry) -> Result<()> {
        let trusts_cache = self.trusts_cache;
        let is_sound = |path: &Path| Ok::<_, Error>(path.is_file() && (trusts_cache || entry.matches(path)?));
        let named = self.repository.snapshot(self.commit).join(file);
        if is_sound(&named)? {
            return Ok(());
        }
        let checksum = match entry.checksum() {
            Some(checksum) => checksum,
            None if entry.is_withheld() => return Err(self.client.gated()),
            None => return Err(self.client.unsound(Some(file), "the hub lists no valid checksum for it")),
        };
        let blob = self.repository.blob(checksum);
        let partial = blob.with_extension("incomplete");
        let mut waited = false;
        let _lock = self.repository.lock(checksum, || {
            waited = true;
            self.report(file, file_len(&partial), entry);
        })?;
        if waited && is_sound(&named)? {
            self.report(file, entry.size, entry);
            return Ok(());
        }
        if !is_sound(&blob)? {
            self.download_checked(file, entry, &partial)?;
            fs::rename(&partial, &blob).map_err(Error::io("create", &blob))?;
        }
        self.repository.link(self.commit, file, checksum)
    }

    fn download_checked(&mut self, file: &str, entry: &Entry, partial: &Path) -> Result<()> {
        // The fault may lie in what an earlier run left, which earns one fresh start.
        for _ in 0..if file_len(partial) > 0 { 2 } else { 1 } {
            self.download(file, entry, partial)?;
            if entry.matches(partial)? {
                return Ok(());
            }
            fs::remove_file(partial).map_err(Error::io("remove", partial))?;
        }
        Err(self.client.unsound(Some(file), "what arrived does not match its checksum, and was discarded"))
    }

    fn download(&mut self, file: &str, entry: &Entry, partial: &Path) -> Result<()> {
        let (mut furthest, mut fruitless) = (file_len(partial), 0);
        while let Attempt::Broken(error) = self.attempt(file, entry, partial)? {
            fruitless = if file_len(partial) > furthest { 0 } else { fruitless + 1 };
            furthest = furthest.max(file_len(partial));
            if fruitless == MAX_FRUITLESS_ATTEMPTS {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Appends to the partial file for as long as one connection lasts.
    fn attempt(&mut self, file: &str, entry: &Entry, partial: &Path) -> Result<Attempt> {
        let client = self.client;
        let on_disk = Some(file_len(partial)).filter(|&len| len <= entry.size).unwrap_or(0);
        if on_disk == entry.size && partial.is_file() {
            self.report(file, on_disk, entry);
            return Ok(Attempt::Complete);
        }
        let response = match client.get(&client.file_url(self.commit, file), Some(file), on_disk) {
            Err(error @ Error::Download { .. }) => return Ok(Attempt::Broken(error)),
            other => other?,
        };
        let resumes = response.status() == 206;
        let mut done = if resumes { on_disk } else { 0 };
        let range = header(&response, "content-range").unwrap_or_default();
        if resumes && !range.starts_with(&format!("bytes {done}-")) {
            return Err(
                client.unsound(Some(file), format!("the hub sent {range:?} for the bytes from {done} on"))
            );
        }
        let remaining = entry.size - done;
        if let Some(len) = response.body().content_length().filter(|&len| len != remaining) {
            let problem = format!("the hub sent {len} bytes in place of {remaining}, perhaps an error page");
            return Err(client.unsound(Some(file), problem));
        }

        let mut output = open_at(partial, done)?;
        let mut body = response.into_body().into_reader().take(remaining);
        let mut buffer = vec![0; 1 << 18];
        self.report(file, done, entry);
        while done < entry.size {
            let count = match body.read(&mut buffer) {
                Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
                other => other,
            };
            match count {
                Ok(count) => {
                    output.write_all(&buffer[..count]).map_err(Error::io("write", partial))?;
                    done += count as u64;
                    self.report(file, done, entry);
                }
                Err(cause) => return Ok(Attempt::Broken(client.broken(Some(file), cause))),
            }
        }
        // Otherwise a power cut could leave a blob's name on bytes that never reached the disk.
        output.sync_data().map_err(Error::io("write", partial))?;
        Ok(Attempt::Complete)
    }

    /// Keeps a GGUF file up to the end of its list of tensors, unless the whole file is here.
    ///
    /// The hub has no checksum for a part of a file, so parsing it is the only check.
    fn gguf_header(&mut self, file: &str, entry: &Entry) -> Result<()> {
        let (client, path) = (self.client, self.repository.gguf_header(self.commit, file));
        let is_here = path.is_file() || self.repository.snapshot(self.commit).join(file).is_file();
        if is_here && self.trusts_cache {
            return Ok(());
        }
        let bytes = client.retrying(|| {
            let response = client.try_get(&client.file_url(self.commit, file), Some(file), 0)?;
            let mut head =
                Recorder { input: BufReader::new(response.into_body().into_reader()), bytes: Vec::new() };
            match Parser::new(&mut head, Path::new(file), entry.size).header() {
                Ok(_) => Ok(head.bytes),
                Err(Error::Io { cause, .. }) => Err(client.interrupted(Some(file), cause)),
                Err(other) => Err(other.into()),
            }
        })?;
        self.repository.write_whole(&path, &bytes)
    }

    fn report(&mut self, file: &str, done: u64, entry: &Entry) {
        (self.progress)(Progress { file, done: done.min(entry.size), total: entry.size });
    }
}

fn file_len(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |about| about.len())
}

/// Opens a file to go on writing at `len`, or to start afresh at 0.
fn open_at(path: &Path, len: u64) -> Result<File> {
    create_parent(path)?;
    let open = || {
        let mut file = File::options().create(true).write(true).truncate(len == 0).open(path)?;
        file.seek(SeekFrom::Start(len))?;
        Ok(file)
    };
    open().map_err(Error::io("write", path))
}

/// A reader that remembers what went through it.
struct Recorder<R> {
    input: R,
    bytes: Vec<u8>,
}

impl<R: Read> Read for Recorder<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(out)?;
        self.bytes.extend_from_slice(&out[..count]);
        Ok(count)
    }
}
