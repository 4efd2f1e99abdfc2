//! How much more memory the process may take.

use std::fs;
use std::path::Path;

use sysinfo::System;

/// The memory that the process could still take without swapping, within its control groups' limits and the
/// limit on its address space, if known.
pub fn available_memory() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory();
    let machine = Some(system.available_memory()).filter(|&bytes| bytes > 0);
    let root = Path::new("/");
    machine.into_iter().chain(left_in_groups(root)).chain(left_of_address_space(root)).min()
}

/// The least that any enclosing control group has left. A group's file cache can be had back, so it counts as free.
fn left_in_groups(root: &Path) -> Option<u64> {
    let groups = fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let left = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (folder, limit, used) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max", "anon "),
            _ if controllers.split(',').any(|it| it == "memory") => {
                ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss ")
            }
            _ => return None,
        };
        let left_in = |group: &Path| {
            let folder = root.join(folder).join(group);
            let used = number_after(used, &folder.join("memory.stat")).unwrap_or(0);
            Some(number_after("", &folder.join(limit))?.saturating_sub(used))
        };
        Path::new(group).ancestors().filter_map(left_in).min()
    });
    left.min()
}

fn left_of_address_space(root: &Path) -> Option<u64> {
    let limit = number_after("Max address space", &root.join("proc/self/limits"))?;
    Some(limit.saturating_sub(number_after("VmSize:", &root.join("proc/self/status"))? << 10))
}

/// The number that follows `label` at the start of a line. Where there is no limit, a word stands there.
fn number_after(label: &str, file: &Path) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn system(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn the_tightest_of_nested_groups_counts() {
        let unified = system(&[
            ("proc/self/cgroup", "0::/outer/inner\n"),
            ("sys/fs/cgroup/outer/inner/memory.max", "max\n"),
            ("sys/fs/cgroup/outer/memory.max", "1000\n"),
            ("sys/fs/cgroup/outer/memory.stat", "anon 300\nfile 600\n"),
            ("sys/fs/cgroup/memory.max", "900\n"),
        ]);
        assert_eq!(left_in_groups(unified.path()), Some(700));
        let older = system(&[
            ("proc/self/cgroup", "5:cpu:/a\n4:memory:/a\n"),
            ("sys/fs/cgroup/memory/a/memory.limit_in_bytes", "500\n"),
            ("sys/fs/cgroup/memory/a/memory.stat", "rss 1\ntotal_rss 100\n"),
        ]);
        assert_eq!(left_in_groups(older.path()), Some(400));
    }

    #[test]
    fn the_soft_limit_on_the_address_space_counts() {
        for (limits, left) in [("5000  9000", Some(2952)), ("unlimited  unlimited", None)] {
            let limits = format!("Max locked memory 8 8 bytes\nMax address space  {limits}  bytes\n");
            let root = system(&[("proc/self/limits", &limits), ("proc/self/status", "VmSize:\t 2 kB\n")]);
            assert_eq!(left_of_address_space(root.path()), left);
        }
    }
}
