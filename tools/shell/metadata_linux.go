package shell

import (
	"encoding/binary"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// A metadataCall changes a file's mode, owner or times, which Landlock does not cover.
// Its arguments are a descriptor, a path, the new values and flags, less those it lacks.
type metadataCall struct {
	dir, path bool
	flags     int // their position, or 0
	noFollow  bool
	times     bool
	change    func(c caller, file string, values []uint64) error
}

var metadataCalls = func() map[uint32]metadataCall {
	calls := map[uint32]metadataCall{
		unix.SYS_FCHMOD:    {dir: true, change: setMode},
		unix.SYS_FCHMODAT:  {dir: true, path: true, change: setMode},
		unix.SYS_FCHMODAT2: {dir: true, path: true, flags: 3, change: setMode},
		unix.SYS_FCHOWN:    {dir: true, change: setOwner},
		unix.SYS_FCHOWNAT:  {dir: true, path: true, flags: 4, change: setOwner},
		unix.SYS_UTIMENSAT: {dir: true, path: true, flags: 3, times: true, change: setTimes(1e9)},
	}
	if runtime.GOARCH == "amd64" {
		const chmod, chown, lchown, utime, utimes, futimesat = 90, 92, 94, 132, 235, 261
		calls[chmod] = metadataCall{path: true, change: setMode}
		calls[chown] = metadataCall{path: true, change: setOwner}
		calls[lchown] = metadataCall{path: true, noFollow: true, change: setOwner}
		calls[utime] = metadataCall{path: true, times: true, change: setTimes(1)}
		calls[utimes] = metadataCall{path: true, times: true, change: setTimes(1e6)}
		calls[futimesat] = metadataCall{dir: true, path: true, times: true, change: setTimes(1e6)}
	}
	return calls
}()

// changeMetadata makes the call if its file is the command's own.
func (s *supervisor) changeMetadata(c caller, call metadataCall, args [6]uint64) error {
	file, values, err := call.target(c, args)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	name := "/proc/self/fd/" + strconv.Itoa(file) // this very file, even if it is a link
	switch path, err := os.Readlink(name); {
	case path == os.DevNull && call.times: // scripts touch their log, which may be this
		return nil
	case err != nil || !s.owns(path) || !isAt(file, path):
		return unix.EPERM
	}
	return call.change(c, name, values)
}

// target returns a handle on the file that args name, and the arguments after that name.
func (call metadataCall) target(c caller, args [6]uint64) (file int, values []uint64, err error) {
	var flags uint64
	if call.flags > 0 {
		flags = args[call.flags]
	}
	dir, path, values := int32(unix.AT_FDCWD), "", args[:]
	if call.dir {
		dir, values = int32(values[0]), values[1:]
	}
	named := call.path && (values[0] != 0 || dir < 0) // futimens gives a null path
	if named {
		if path, err = c.readPath(values[0]); err != nil {
			return 0, nil, err
		}
	}
	switch {
	case named && path == "" && flags&unix.AT_EMPTY_PATH == 0:
		return 0, nil, unix.ENOENT
	case !named && dir < 0:
		return 0, nil, unix.EBADF
	case call.path:
		values = values[1:]
	}
	file, err = c.find(dir, path, !call.noFollow && flags&unix.AT_SYMLINK_NOFOLLOW == 0)
	return file, values, err
}

// isAt reports whether file is the one at path, or has no name left. The path that
// the kernel gives for a file may be of another mount namespace.
func isAt(file int, path string) bool {
	var got, want unix.Stat_t
	if unix.Fstat(file, &got) == nil && got.Nlink == 0 {
		return true
	}
	fd, err := openExact(path)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return unix.Fstat(fd, &want) == nil && got.Dev == want.Dev && got.Ino == want.Ino
}

func setMode(_ caller, file string, values []uint64) error {
	return unix.Chmod(file, uint32(values[0]))
}

func setOwner(_ caller, file string, values []uint64) error {
	return unix.Chown(file, int(int32(values[0])), int(int32(values[1])))
}

// setTimes reads two times. Each is in seconds, followed by a fraction unless perSecond is 1.
func setTimes(perSecond int64) func(caller, string, []uint64) error {
	return func(c caller, file string, values []uint64) error {
		if values[0] == 0 {
			return unix.UtimesNanoAt(unix.AT_FDCWD, file, nil, 0) // now
		}
		size := 16
		if perSecond == 1 {
			size = 8
		}
		data, err := c.read(values[0], 2*size)
		if err != nil {
			return err
		}
		times := make([]unix.Timespec, 2)
		for i := range times {
			var raw [16]byte
			copy(raw[:], data[i*size:][:size])
			binary.NativeEndian.PutUint64(raw[8:], binary.NativeEndian.Uint64(raw[8:])*uint64(1e9/perSecond))
			_, _ = binary.Decode(raw[:], binary.NativeEndian, &times[i]) // it has the size
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, file, times, 0)
	}
}
