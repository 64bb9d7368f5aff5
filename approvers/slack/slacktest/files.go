package slacktest

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
)

const maxSnippetBytes = 1 << 20

// A File is a completed upload.
type File struct {
	ID, Name, Title string
	// Channel and Thread say where it was shared, if anywhere.
	Channel, Thread string
	Content         []byte
	// Comment is what Slack makes of the message that came with it.
	Comment Reading

	length   int
	complete bool
}

// Files lists the completed uploads, oldest first. They are not among the messages.
func (s *Server) Files() []File {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []File
	for _, f := range s.files {
		if f.complete {
			list = append(list, *f)
		}
	}
	return list
}

func (s *Server) openUpload(id string) *File {
	for _, f := range s.files {
		if f.ID == id && !f.complete {
			return f
		}
	}
	return nil
}

func (s *Server) beginUpload(args arguments) (object, *refusal) {
	length, err := strconv.Atoi(args["length"])
	switch {
	case err != nil || length <= 0 || args["filename"] == "":
		return nil, fault("invalid_arguments", "an upload needs a filename and a length")
	case args["snippet_type"] != "" && length > maxSnippetBytes:
		return nil, fault("snippet_too_large", "a snippet holds %d bytes, not %d", maxSnippetBytes, length)
	}
	f := &File{ID: s.newID("F"), Name: args["filename"], length: length}
	s.files = append(s.files, f)
	return object{"file_id": f.ID, "upload_url": s.http.URL + "/upload/" + f.ID}, nil
}

func (s *Server) serveUpload(w http.ResponseWriter, r *http.Request) {
	content, err := uploaded(r)
	defer s.change()()
	s.answer(w, Upload, nil, http.StatusBadRequest, func() (object, *refusal) {
		f := s.openUpload(r.PathValue("id"))
		switch {
		case err != nil:
			return nil, refuse("request_timeout")
		case f == nil:
			return nil, fault("file_not_found", "Slack gave out no such upload URL")
		case len(content) != f.length:
			return nil, fault("invalid_arguments", "%d bytes were announced and %d sent", f.length, len(content))
		}
		f.Content = content
		return object{}, nil
	})
}

// uploaded reads a file sent as the first part of a form, or as the whole body.
func uploaded(r *http.Request) ([]byte, error) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		return io.ReadAll(r.Body)
	}
	parts, err := r.MultipartReader()
	if err != nil {
		return nil, err
	}
	part, err := parts.NextPart()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(part)
}

func (s *Server) completeUpload(args arguments) (object, *refusal) {
	var named []struct{ ID, Title string }
	if err := json.Unmarshal([]byte(args["files"]), &named); err != nil || len(named) == 0 {
		return nil, fault("invalid_arguments", "files must list the uploads")
	}
	channel, thread := cmp.Or(args["channel_id"], args["channels"]), args["thread_ts"]
	if channel != "" {
		if refused := s.writableChannel(channel); refused != nil {
			return nil, refused
		}
	}
	if thread != "" && s.find(channel, thread) == nil {
		return nil, refuse("thread_not_found")
	}
	var files []object
	for _, name := range named {
		f := s.openUpload(name.ID)
		if f == nil || f.Content == nil {
			return nil, fault("file_not_found", "%q was not uploaded, or is already complete", name.ID)
		}
		f.Title, f.Channel, f.Thread, f.complete = cmp.Or(name.Title, f.Name), channel, thread, true
		f.Comment.markup(args["initial_comment"], syntax{styles: true, urls: true})
		files = append(files, object{"id": f.ID, "title": f.Title})
	}
	return object{"files": files}, nil
}
