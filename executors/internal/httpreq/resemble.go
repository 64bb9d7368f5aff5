package httpreq

import "bytes"

const byteOrderMark = "\ufeff"

// doubtResemblance looks for fields in a body that was not read as JSON, since
// many parsers ignore the content type. Policy gets no view of those fields: an
// allow rule would trust them, though the target may never read them.
func (r *Request) doubtResemblance(mediaType string) {
	const sentence = "The body looks like %s but is sent as %.60q, so a target may read fields that policy did not see."
	switch {
	case looksLikeJSON(r.content):
		kind := jsonUnderOtherType
		if mediaType == typeForm {
			// Policy does see a form here, whose fields the agent can hide in a JSON string.
			kind = unparsedBody
		}
		r.doubt(kind, sentence, "JSON", mediaType)
	case mediaType != typeForm && looksLikeForm(r.content):
		r.doubt(formUnderOtherType, sentence, "a form", mediaType)
	}
}

// looksLikeJSON reports whether body opens as an object, or an array of them,
// does. Many parsers ignore what follows the first value.
func looksLikeJSON(body []byte) bool {
	body = bytes.TrimLeft(bytes.TrimPrefix(body, []byte(byteOrderMark)), jsonSpace+"[")
	members, isObject := bytes.CutPrefix(body, []byte("{"))
	members = bytes.TrimLeft(members, jsonSpace)
	return isObject && len(members) > 0 && (members[0] == '"' || members[0] == '}')
}

// looksLikeForm reports whether body is one line that opens with name=value.
// The padding of base64 is no value.
func looksLikeForm(body []byte) bool {
	const nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.[]%+&"
	afterName := bytes.TrimLeft(body, nameBytes)
	value, assigns := bytes.CutPrefix(afterName, []byte("="))
	value = bytes.TrimRight(value, "=\r\n")
	return assigns && len(afterName) < len(body) && len(value) > 0 && bytes.IndexByte(value, '\n') < 0
}
