//! How many physical cores the process may use. A second thread on a core adds little, and slows each step's end.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZero;
use std::path::Path;

/// Within the process's affinity and its control group's quota.
pub(super) fn physical_cores() -> usize {
    let logical = std::thread::available_parallelism().map_or(1, NonZero::get);
    let physical = allowed_cores(Path::new("/")).or_else(sysinfo::System::physical_core_count);
    physical.map_or(logical, |physical| physical.clamp(1, logical))
}

/// On Linux. The libraries count all of the machine's cores, whichever the process is held to.
fn allowed_cores(root: &Path) -> Option<usize> {
    let status = fs::read_to_string(root.join("proc/self/status")).ok()?;
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    let mut cores = BTreeSet::new();
    for range in allowed.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        for cpu in first.parse::<usize>().ok()?..=last.parse().ok()? {
            // A CPU that is offline has no topology.
            let siblings =
                root.join(format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
            cores.extend(fs::read_to_string(siblings));
        }
    }
    Some(cores.len()).filter(|&count| count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_threads_of_one_core_count_once() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: String, text: String| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        for cpu in 0..8 {
            let path = format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            write(path, format!("{},{}\n", cpu % 4, cpu % 4 + 4));
        }
        for (allowed, cores) in [("0-15", 4), ("0-1,4-5", 2), ("1,2,6", 2), ("3", 1)] {
            write("proc/self/status".into(), format!("Name:\tx\nCpus_allowed_list:\t{allowed}\n"));
            assert_eq!(allowed_cores(root.path()), Some(cores), "{allowed}");
        }
    }
}
